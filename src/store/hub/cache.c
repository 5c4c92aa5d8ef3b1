// The Hugging Face cache. In a repository's folder, blobs/HASH holds bytes, snapshots/COMMIT/PATH
// links to them, trees/COMMIT.json lists what the commit has, and refs/main names a commit.
#include "store/hub/repo.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file_write.h"
#include "store/loading.h"
#include "store/locate.h"

enum { TREE_VERSION = 1, MAX_FOLDER_DEPTH = 4 };

bool hub_cache_path(const hub_repo *repo, char out[HUB_PATH_SIZE], brisk_error *error,
                    const char *format, ...) {
    int length =
        snprintf(out, HUB_PATH_SIZE, "%s/models--%s--%s/", repo->cache, repo->owner, repo->name);
    if (length < HUB_PATH_SIZE) {
        va_list arguments;
        va_start(arguments, format);
        length += vsnprintf(out + length, HUB_PATH_SIZE - length, format, arguments);
        va_end(arguments);
    }
    return length < HUB_PATH_SIZE ||
           error_set(error, BRISK_IO_ERROR,
                     "a path in the cache is too long; set HF_HOME to a shorter one");
}

bool is_hex(const char *text, size_t digits) {
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

// No part is empty or starts with a dot.
static bool stays_inside(const char *path) {
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length == 0 || *path == '.')
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

bool hub_tree_file(const hub_tree *tree, const char *path, hub_file *out) {
    json_object *info = json_object_object_get(tree->files, path);
    json_object *size = json_object_object_get(info, "size");
    json_object *sha256 = json_object_object_get(info, "lfs_sha256");
    *out = (hub_file){
        .path = path,
        .size = json_object_get_uint64(size),
        .hash = json_object_get_string(sha256 ? sha256 : json_object_object_get(info, "blob_id"))};
    return json_object_is_type(size, json_type_int) && stays_inside(path) &&
           is_hex(out->hash, sha256 ? SHA256_DIGITS : COMMIT_DIGITS);
}

bool hub_tree_choose(const hub_repo *repo, const hub_tree *tree, name_list *chosen,
                     const char **entry, brisk_error *error) {
    name_list paths = {0};
    bool ok = true;
    json_object_iter item;
    json_object_object_foreachC(tree->files, item) {
        hub_file file;
        if (ok && hub_tree_file(tree, item.key, &file))
            ok = name_list_add(&paths, item.key, error);
    }
    name_list_sort(&paths);
    ok = ok && hub_choose(repo, &paths, chosen, entry, error);
    name_list_free(&paths);
    return ok;
}

bool hub_cache_save(const hub_repo *repo, const hub_tree *tree, brisk_error *error) {
    const char *files = json_object_to_json_string_ext(tree->files, JSON_C_TO_STRING_PLAIN);
    buffer text = {.failed = !files};
    if (files)
        buffer_printf(&text, "{\"format_version\":%d,\"files\":%s}", TREE_VERSION, files);
    char path[HUB_PATH_SIZE];
    bool ok = (!text.failed || error_no_memory(error)) &&
              hub_cache_path(repo, path, error, "trees/%s.json", tree->commit) &&
              file_replace(path, text.data, text.length, error) &&
              hub_cache_path(repo, path, error, "refs/main") &&
              file_replace(path, tree->commit, COMMIT_DIGITS, error);
    buffer_free(&text);
    return ok;
}

static char *read_cached(const hub_repo *repo, const char *format, const char *commit) {
    char path[HUB_PATH_SIZE];
    return hub_cache_path(repo, path, NULL, format, commit) ? file_read(path, NULL, NULL) : NULL;
}

static bool load_tree(const hub_repo *repo, hub_tree *tree) {
    char *text = read_cached(repo, "trees/%s.json", tree->commit);
    json_object *saved = text ? json_parse_object(text, strlen(text), NULL) : NULL;
    json_object *files = json_object_object_get(saved, "files");
    if (json_object_get_int(json_object_object_get(saved, "format_version")) == TREE_VERSION &&
        json_object_is_type(files, json_type_object))
        tree->files = json_object_get(files);
    json_object_put(saved);
    free(text);
    return tree->files != NULL;
}

static hub_copy check_against_tree(const hub_repo *repo, const hub_tree *tree,
                                   char path[HUB_PATH_SIZE]) {
    name_list chosen = {0};
    const char *entry;
    bool whole = hub_tree_choose(repo, tree, &chosen, &entry, NULL);
    for (size_t i = 0; whole && i < chosen.count; i++) {
        hub_file file;
        whole = hub_tree_file(tree, chosen.names[i], &file) &&
                hub_cache_path(repo, path, NULL, "snapshots/%s/%s", tree->commit, file.path) &&
                path_file_size(path) == (int64_t)file.size;
    }
    whole = whole && hub_cache_path(repo, path, NULL, "snapshots/%s/%s", tree->commit, entry);
    name_list_free(&chosen);
    return whole ? COPY_WHOLE : COPY_NONE;
}

// Adds the files under folder, by their paths less the first `skip` bytes.
static bool list_files(const char *folder, size_t skip, int depth, name_list *paths) {
    name_list entries = {0};
    bool ok = folder_list(folder, &entries, NULL);
    for (size_t i = 0; ok && i < entries.count; i++) {
        char *path = path_join(folder, entries.names[i]);
        path_kind kind = path ? path_kind_of(path) : PATH_ABSENT;
        if (kind == PATH_FILE)
            ok = name_list_add(paths, path + skip, NULL);
        else if (kind == PATH_FOLDER && depth < MAX_FOLDER_DEPTH)
            ok = list_files(path, skip, depth + 1, paths);
        free(path);
    }
    name_list_free(&entries);
    return ok;
}

bool hub_snapshot_list(const hub_repo *repo, const char *commit, name_list *paths) {
    char folder[HUB_PATH_SIZE];
    bool listed = hub_cache_path(repo, folder, NULL, "snapshots/%s/", commit) &&
                  list_files(folder, strlen(folder), 0, paths);
    name_list_sort(paths);
    return listed;
}

static hub_copy judge_safetensors(const hub_repo *repo, const char *commit, const char *folder,
                                  const name_list *paths) {
    name_list weights = {0};
    store_format format;
    bool has_weights = locate_model(folder, &format, &weights, NULL);
    name_list_free(&weights);
    if (!has_weights || !name_list_has(paths, "tokenizer_config.json") ||
        !(name_list_has(paths, "tokenizer.json") || name_list_has(paths, "tokenizer.model")))
        return COPY_NONE;
    char *config = read_cached(repo, "snapshots/%s/tokenizer_config.json", commit);
    bool has_template = name_list_has(paths, "chat_template.jinja") ||
                        (config && strstr(config, "\"chat_template\""));
    free(config);
    return has_template && name_list_has(paths, "generation_config.json") ? COPY_WHOLE
                                                                          : COPY_FALLBACK;
}

// Some tools leave no tree, and then only the snapshot itself can tell.
static hub_copy check_without_tree(const hub_repo *repo, const char *commit,
                                   char path[HUB_PATH_SIZE]) {
    name_list paths = {0}, chosen = {0};
    const char *entry;
    hub_copy copy = COPY_NONE;
    bool listed = hub_cache_path(repo, path, NULL, "snapshots/%s/", commit) &&
                  hub_snapshot_list(repo, commit, &paths);
    if (listed && hub_choose(repo, &paths, &chosen, &entry, NULL)) {
        if (!*entry)
            copy = repo->options.is_adapter ? COPY_WHOLE
                                            : judge_safetensors(repo, commit, path, &paths);
        else if (hub_cache_path(repo, path, NULL, "snapshots/%s/%s", commit, entry))
            copy = hub_choice_is_final(repo, entry) ? COPY_WHOLE : COPY_FALLBACK;
    }
    name_list_free(&paths);
    name_list_free(&chosen);
    return copy;
}

static hub_copy check_snapshot(const hub_repo *repo, const char *commit, char path[HUB_PATH_SIZE]) {
    if (!is_hex(commit, COMMIT_DIGITS))
        return COPY_NONE;
    hub_tree tree = {0};
    memcpy(tree.commit, commit, COMMIT_DIGITS);
    hub_copy copy = load_tree(repo, &tree) ? check_against_tree(repo, &tree, path)
                                           : check_without_tree(repo, commit, path);
    json_object_put(tree.files);
    return copy;
}

hub_copy hub_cache_find(const hub_repo *repo, char path[HUB_PATH_SIZE]) {
    char *commit = read_cached(repo, "refs/%s", "main");
    hub_copy copy = check_snapshot(repo, commit, path);
    free(commit);

    // Fetching another quantisation may have moved main past the snapshot that has this one.
    name_list commits = {0};
    if (copy == COPY_NONE && hub_cache_path(repo, path, NULL, "snapshots"))
        folder_list(path, &commits, NULL);
    for (size_t i = 0; copy == COPY_NONE && i < commits.count; i++)
        if (check_snapshot(repo, commits.names[i], path) != COPY_NONE)
            copy = COPY_FALLBACK;
    name_list_free(&commits);
    return copy;
}
