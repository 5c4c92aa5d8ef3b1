// Reading a hub name, and the environment variables that Hugging Face's own tools honour.
#include "store/hub/repo.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"

static const char NAME_CHARACTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

static const char *skip_host(const char *model) {
    static const char *const HOSTS[] = {"hf.co/", "huggingface.co/", "https://hf.co/",
                                        "https://huggingface.co/"};
    for (size_t i = 0; i < COUNT_OF(HOSTS); i++)
        if (strncmp(model, HOSTS[i], strlen(HOSTS[i])) == 0)
            return model + strlen(HOSTS[i]);
    return model;
}

static bool take_name(const char **text, char out[HUB_NAME_SIZE]) {
    size_t length = strspn(*text, NAME_CHARACTERS);
    if (length == 0 || length > 96 || **text == '.' || **text == '-')
        return false;
    snprintf(out, HUB_NAME_SIZE, "%.*s", (int)length, *text);
    *text += length;
    return !strstr(out, "--") && !strstr(out, "..");
}

static bool parse_name(hub_repo *repo, const char *text) {
    if (!take_name(&text, repo->owner) || *text++ != '/' || !take_name(&text, repo->name))
        return false;
    snprintf(repo->id, sizeof repo->id, "%s/%s", repo->owner, repo->name);
    if (text[0] == ':' && text[1])
        repo->quant = text + 1;
    return repo->quant || !*text;
}

static bool names_a_file(const hub_repo *repo) {
    return !repo->quant &&
           (path_has_suffix(repo->name, ".gguf") || path_has_suffix(repo->name, ".bin") ||
            path_has_suffix(repo->name, ".safetensors"));
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// The variable's value and the suffix, with a leading ~ expanded. False if it is not set.
static bool path_from(const char *name, const char *suffix, char out[HUB_PATH_SIZE]) {
    const char *value = variable(name), *home = variable("HOME");
    if (!value)
        return false;
    bool expand = home && value[0] == '~' && (value[1] == '/' || !value[1]);
    snprintf(out, HUB_PATH_SIZE, "%s%s%s", expand ? home : "", value + expand, suffix);
    return true;
}

#define PATH_IN_HF_HOME(suffix, out)                                                               \
    (path_from("HF_HOME", suffix, out) ||                                                          \
     path_from("XDG_CACHE_HOME", "/huggingface" suffix, out) ||                                    \
     path_from("HOME", "/.cache/huggingface" suffix, out))

static void read_token(hub_repo *repo) {
    const char *token = variable("HF_TOKEN");
    char path[HUB_PATH_SIZE], *saved = NULL;
    if (!token && (path_from("HF_TOKEN_PATH", "", path) || PATH_IN_HF_HOME("/token", path))) {
        brisk_error error;
        token = saved = file_read_text(path, NULL, &error);
        if (!saved && error.status != BRISK_NOT_FOUND)
            log_warning("not using the saved access token: %s", error.message);
    }
    if (token) {
        // Only the first word, so that a line break cannot start another header.
        token += strspn(token, " \t\r\n");
        snprintf(repo->token, sizeof repo->token, "%.*s", (int)strcspn(token, " \t\r\n"), token);
    }
    free(saved);
}

bool hub_cache_root(char out[HUB_PATH_SIZE], brisk_error *error) {
    return path_from("HF_HUB_CACHE", "", out) || PATH_IN_HF_HOME("/hub", out) ||
           error_set(error, BRISK_IO_ERROR, "there is no folder for downloads; set HF_HOME");
}

bool hub_repo_name(hub_repo *repo, const char *name, brisk_error *error) {
    if (!parse_name(repo, skip_host(name)))
        return error_field(error, "model", "%s is not a hub name, owner/repo[:quant]", name);
    return hub_cache_root(repo->cache, error);
}

static bool read_environment(hub_repo *repo, brisk_error *error) {
    if (!hub_cache_root(repo->cache, error))
        return false;
    const char *endpoint = variable("HF_ENDPOINT"), *offline = variable("HF_HUB_OFFLINE");
    snprintf(repo->endpoint, sizeof repo->endpoint, "%s",
             endpoint ? endpoint : "https://huggingface.co");
    while (path_has_suffix(repo->endpoint, "/"))
        repo->endpoint[strlen(repo->endpoint) - 1] = '\0';
    static const char *const TRUE_WORDS[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; offline && i < COUNT_OF(TRUE_WORDS); i++)
        repo->offline |= strcasecmp(offline, TRUE_WORDS[i]) == 0;
    read_token(repo);
    return true;
}

bool hub_repo_init(hub_repo *repo, const char *model, brisk_error *error) {
    const char *name = skip_host(model);
    bool has_host = name != model;
    if (!parse_name(repo, name) || (!has_host && names_a_file(repo)))
        return error_set(error, BRISK_NOT_FOUND,
                         "%s: no such file or folder; give a GGUF file, a model's folder or a hub "
                         "name, owner/repo[:quant]",
                         model);
    if (!read_environment(repo, error))
        return false;
    char folder[HUB_PATH_SIZE];
    if (!hub_cache_path(repo, folder, error, "snapshots"))
        return false;
    if (!has_host && !repo->quant && path_kind_of(repo->owner) == PATH_FOLDER &&
        path_kind_of(folder) == PATH_ABSENT)
        return error_set(
            error, BRISK_NOT_FOUND,
            "%s: no such file or folder in %s/; if you mean the hub's model, write hf.co/%s", model,
            repo->owner, model);
    return true;
}
