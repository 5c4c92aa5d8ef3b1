// Asking the hub for a repository's newest commit and its files.
#include "store/hub/repo.h"

#include <stdio.h>

enum { MAX_REPLY_BYTES = 64 << 20, MAX_PAGES = 100 };

static bool bad_reply(const hub_repo *repo, brisk_error *error) {
    return error_set(error, BRISK_IO_ERROR,
                     "%s: the reply is not a model hub's; check HF_ENDPOINT and any proxy",
                     repo->id);
}

static bool collect(void *user, const void *bytes, size_t size, bool from_start,
                    brisk_error *error) {
    (void)from_start;
    buffer *body = user;
    if (body->length + size > MAX_REPLY_BYTES)
        return error_set(error, BRISK_IO_ERROR, "the hub's reply is too long; check HF_ENDPOINT");
    buffer_append(body, bytes, size);
    return !body->failed || error_no_memory(error);
}

// Sends query, and replaces it with the next page's.
static json_object *get_json(const hub_repo *repo, const char *route, const char *revision,
                             char query[HUB_PATH_SIZE], json_type type, brisk_error *error) {
    buffer url = {0}, body = {0};
    buffer_printf(&url, "%s/api/models/%s/%s/%s%s%s", repo->endpoint, repo->id, route, revision,
                  *query ? "?" : "", query);
    hub_request request = {.url = url.data, .receive = collect, .user = &body};
    json_object *reply = NULL;
    if (url.failed ? error_no_memory(error) : hub_get(repo, &request, error)) {
        reply = json_tokener_parse(body.data ? body.data : "");
        if (!json_object_is_type(reply, type)) {
            bad_reply(repo, error);
            json_object_put(reply);
            reply = NULL;
        }
    }
    memcpy(query, request.next_query, HUB_PATH_SIZE);
    buffer_free(&url);
    buffer_free(&body);
    return reply;
}

static const char *text_at(json_object *object, const char *key) {
    const char *text = json_object_get_string(json_object_object_get(object, key));
    return text ? text : "";
}

// Takes over value.
static bool add_member(json_object *object, const char *key, json_object *value) {
    if (value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

static bool copy_member(json_object *to, const char *to_key, json_object *from, const char *key) {
    json_object *value = json_object_object_get(from, key);
    return !value || add_member(to, to_key, json_object_get(value));
}

static bool add_file(const hub_repo *repo, hub_tree *tree, json_object *item, brisk_error *error) {
    if (strcmp(text_at(item, "type"), "file") != 0)
        return true;
    json_object *lfs = json_object_object_get(item, "lfs");
    if (*text_at(lfs, "oid") == '*') // hashes are masked for those without access
        return hub_gated(repo, error);
    json_object *info = json_object_new_object();
    return (add_member(tree->files, text_at(item, "path"), info) &&
            copy_member(info, "size", item, "size") && copy_member(info, "blob_id", item, "oid") &&
            copy_member(info, "lfs_sha256", lfs, "oid") &&
            copy_member(info, "lfs_size", lfs, "size") &&
            copy_member(info, "xet_hash", item, "xetHash")) ||
           error_no_memory(error);
}

static bool get_commit(const hub_repo *repo, hub_tree *tree, brisk_error *error) {
    char query[HUB_PATH_SIZE] = "";
    json_object *info = get_json(repo, "revision", "main", query, json_type_object, error);
    if (!info)
        return false;
    const char *commit = text_at(info, "sha");
    bool ok = is_hex(commit, COMMIT_DIGITS) || bad_reply(repo, error);
    snprintf(tree->commit, sizeof tree->commit, "%s", commit);
    json_object_put(info);
    return ok;
}

bool hub_list(const hub_repo *repo, hub_tree *tree, brisk_error *error) {
    tree->files = json_object_new_object();
    bool ok = tree->files ? get_commit(repo, tree, error) : error_no_memory(error);
    char query[HUB_PATH_SIZE] = "recursive=true";
    for (int page = 0; ok && *query; page++) {
        if (page == MAX_PAGES)
            return bad_reply(repo, error);
        json_object *items = get_json(repo, "tree", tree->commit, query, json_type_array, error);
        ok = items != NULL;
        for (size_t i = 0; ok && i < json_object_array_length(items); i++)
            ok = add_file(repo, tree, json_object_array_get_idx(items, i), error);
        json_object_put(items);
    }
    return ok;
}
