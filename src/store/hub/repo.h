// One repository on the hub, its place in the cache, and the steps of fetching a model from it.
#pragma once

#include <json-c/json.h>

#include "base/buffer.h"
#include "base/file.h"
#include "store/hub.h"

enum { HUB_NAME_SIZE = 256, HUB_PATH_SIZE = 4096, COMMIT_DIGITS = 40, SHA256_DIGITS = 64 };

typedef struct hub_repo {
    char owner[HUB_NAME_SIZE], name[HUB_NAME_SIZE];
    char id[2 * HUB_NAME_SIZE]; // owner/name
    const char *quant;          // or NULL
    char cache[HUB_PATH_SIZE];  // the root that all repositories share
    char endpoint[HUB_PATH_SIZE];
    char token[HUB_PATH_SIZE]; // or empty
    bool offline;
    hub_options options;
} hub_repo;

// A repository's files at one commit.
typedef struct hub_tree {
    char commit[COMMIT_DIGITS + 1];
    json_object *files; // by path: {size, blob_id, lfs_sha256}, as the cache's trees/ holds them
} hub_tree;

typedef struct hub_file {
    const char *path;
    uint64_t size;
    const char *hash; // SHA-256, or git's SHA-1; also the blob's name
} hub_file;

// ---- settings.c ----

// Fails if model is not a hub name. repo keeps a pointer into it.
bool hub_repo_init(hub_repo *repo, const char *model, brisk_error *error);
// The same with no look at the files: the name is a hub's, whatever is on the disk.
bool hub_repo_name(hub_repo *repo, const char *name, brisk_error *error);
bool hub_cache_root(char out[HUB_PATH_SIZE], brisk_error *error);

// ---- choose.c ----

// From a sorted list of paths, adds what the model needs, with the weights last. *entry is the
// path in chosen to open, or "" for the folder.
bool hub_choose(const hub_repo *repo, const name_list *paths, name_list *chosen, const char **entry,
                brisk_error *error);
// Whether the choice of this GGUF file would stand, whatever else the repository holds.
bool hub_choice_is_final(const hub_repo *repo, const char *entry);

// ---- cache.c ----

// The path of something in the repository's folder of the cache.
bool hub_cache_path(const hub_repo *repo, char out[HUB_PATH_SIZE], brisk_error *error,
                    const char *format, ...) PRINTF_LIKE(4, 5);
bool is_hex(const char *text, size_t digits);
// False if the tree lacks the path, or if its name or hash would lead out of the cache.
bool hub_tree_file(const hub_tree *tree, const char *path, hub_file *out);
// hub_choose, among the files that hub_tree_file accepts.
bool hub_tree_choose(const hub_repo *repo, const hub_tree *tree, name_list *chosen,
                     const char **entry, brisk_error *error);
// The sorted paths of the files in a snapshot.
bool hub_snapshot_list(const hub_repo *repo, const char *commit, name_list *paths);
// Records the tree, and that main is at its commit.
bool hub_cache_save(const hub_repo *repo, const hub_tree *tree, brisk_error *error);

typedef enum hub_copy {
    COPY_NONE,
    COPY_FALLBACK, // it can be loaded, but the hub may have a more fitting one
    COPY_WHOLE,
} hub_copy;

hub_copy hub_cache_find(const hub_repo *repo, char path[HUB_PATH_SIZE]);

// ---- http.c ----

typedef struct hub_request {
    const char *url;
    uint64_t offset;
    // `from_start` comes with the first bytes if they are the file's first, whatever the offset.
    bool (*receive)(void *user, const void *bytes, size_t size, bool from_start,
                    brisk_error *error);
    bool (*keep_going)(void *user, brisk_error *error); // may be NULL
    void *user;
    char next_query[HUB_PATH_SIZE]; // out: of the next page, or empty
    bool may_retry;                 // out: the failure may pass
} hub_request;

bool hub_get(const hub_repo *repo, hub_request *request, brisk_error *error);
bool hub_gated(const hub_repo *repo, brisk_error *error);

// ---- listing.c and download.c ----

// The newest tree. The caller releases tree->files, even after a failure.
bool hub_list(const hub_repo *repo, hub_tree *tree, brisk_error *error);
// Brings the files into the tree's snapshot, downloading the blobs that the cache lacks.
bool hub_download(const hub_repo *repo, const hub_tree *tree, const name_list *paths,
                  brisk_error *error);
