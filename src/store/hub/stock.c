// Listing and deleting what the cache holds. Nothing outside a repository's own folder is deleted,
// wherever its links lead.
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/hub/repo.h"
#include "store/projectors.h"
#include "store/shards.h"

static const char FOLDER_PREFIX[] = "models--";

// A file of a snapshot. Those of several may be links to one blob.
typedef struct stocked_file {
    char *path;
    const char *name;  // the end of the path, from the snapshot's root
    struct stat facts; // of what it leads to
    bool chosen;
} stocked_file;

typedef struct stock {
    stocked_file *files;
    size_t count;
    size_t capacity;
} stock;

static void stock_free(stock *self) {
    for (size_t i = 0; i < self->count; i++)
        free(self->files[i].path);
    free(self->files);
}

// With a quant, that model's files are the chosen ones. Its projector may serve others too.
static bool add_snapshot(const hub_repo *repo, const char *commit, stock *self,
                         brisk_error *error) {
    name_list names = {0}, chosen = {0};
    const char *entry;
    hub_snapshot_list(repo, commit, &names);
    if (repo->quant && !hub_choose(repo, &names, &chosen, &entry, NULL))
        name_list_free(&chosen);
    name_list_sort(&chosen);
    bool ok = true;
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.names[i];
        char path[HUB_PATH_SIZE];
        stocked_file file = {.chosen = name_list_has(&chosen, name) && !is_projector_name(name)};
        ok = hub_cache_path(repo, path, error, "snapshots/%s/%s", commit, name) &&
             (stat(path, &file.facts) == 0 || file_error(error, "read", path));
        if (ok && ARRAY_RESERVE(self->files, self->capacity, self->count + 1) &&
            (file.path = strdup(path))) {
            file.name = file.path + strlen(path) - strlen(name);
            self->files[self->count++] = file;
        } else if (ok) {
            ok = error_no_memory(error);
        }
    }
    name_list_free(&names);
    name_list_free(&chosen);
    return ok;
}

static bool take_stock(const hub_repo *repo, stock *self, brisk_error *error) {
    char folder[HUB_PATH_SIZE];
    name_list commits = {0};
    bool ok = hub_cache_path(repo, folder, error, "snapshots") &&
              (path_kind_of(folder) != PATH_FOLDER || folder_list(folder, &commits, error));
    for (size_t i = 0; ok && i < commits.count; i++)
        ok = add_snapshot(repo, commits.names[i], self, error);
    name_list_free(&commits);
    return ok;
}

static bool share_bytes(const stocked_file *a, const stocked_file *b) {
    return a->facts.st_ino == b->facts.st_ino && a->facts.st_dev == b->facts.st_dev;
}

// Of the files that are a model's shards, or with NULL of all. Shared bytes count once.
static uint64_t stock_bytes(const stock *self, const char *model_name) {
    uint64_t bytes = 0;
    for (const stocked_file *file = self->files; file < self->files + self->count; file++) {
        const stocked_file *first = self->files;
        while (!share_bytes(first, file))
            first++;
        if (first == file && (!model_name || shards_match(model_name, file->name)))
            bytes += (uint64_t)file->facts.st_size;
    }
    return bytes;
}

// Blobs that no snapshot has are unfinished downloads.
static uint64_t repo_bytes(const hub_repo *repo, const stock *held) {
    uint64_t bytes = stock_bytes(held, NULL);
    char path[HUB_PATH_SIZE];
    name_list blobs = {0};
    if (hub_cache_path(repo, path, NULL, "blobs"))
        folder_list(path, &blobs, NULL);
    for (size_t i = 0; i < blobs.count; i++)
        if (path_has_suffix(blobs.names[i], ".incomplete") &&
            hub_cache_path(repo, path, NULL, "blobs/%s", blobs.names[i]))
            bytes += (uint64_t)MAX(path_file_size(path), 0);
    name_list_free(&blobs);
    return bytes;
}

// ---- Listing ----

static bool starts_model(const stock *held, const stocked_file *file) {
    const stocked_file *first = held->files;
    while (!shards_match(first->name, file->name))
        first++;
    return first == file && path_has_suffix(file->name, ".gguf") && !is_projector_name(file->name);
}

static bool visit_repo(const hub_repo *repo, hub_download_fn *visit, void *user,
                       brisk_error *error) {
    stock held = {0};
    bool ok = take_stock(repo, &held, error);
    if (ok)
        visit(user, repo->id, repo_bytes(repo, &held), false);
    for (size_t i = 0; ok && i < held.count; i++) {
        char name[HUB_PATH_SIZE];
        snprintf(name, sizeof name, "%s:%s", repo->id, held.files[i].name);
        if (starts_model(&held, &held.files[i]))
            visit(user, name, stock_bytes(&held, held.files[i].name), true);
    }
    stock_free(&held);
    return ok;
}

bool hub_each_download(hub_download_fn *visit, void *user, brisk_error *error) {
    char root[HUB_PATH_SIZE];
    name_list folders = {0};
    bool ok = hub_cache_root(root, error) &&
              (path_kind_of(root) == PATH_ABSENT || folder_list(root, &folders, error));
    for (size_t i = 0; ok && i < folders.count; i++) {
        if (strncmp(folders.names[i], FOLDER_PREFIX, strlen(FOLDER_PREFIX)) != 0)
            continue;
        const char *owner = folders.names[i] + strlen(FOLDER_PREFIX), *dashes = strstr(owner, "--");
        char name[2 * HUB_NAME_SIZE] = "";
        if (dashes)
            snprintf(name, sizeof name, "%.*s/%s", (int)(dashes - owner), owner, dashes + 2);
        hub_repo repo = {0};
        if (hub_repo_name(&repo, name, NULL) && !repo.quant)
            ok = visit_repo(&repo, visit, user, error);
    }
    name_list_free(&folders);
    return ok;
}

// ---- Deleting ----

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static bool remove_folder(char *folder, brisk_error *error) {
    enum { OPEN_FOLDERS = 8 };
    folder[strlen(folder) - 1] = '\0'; // with its slash, a link would be followed
    return nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 ||
           file_error(error, "delete", folder);
}

// The blob goes with the last link to it.
static bool remove_file(const hub_repo *repo, const stock *held, const stocked_file *file,
                        uint64_t *freed, brisk_error *error) {
    bool is_last = true;
    for (const stocked_file *other = held->files; other < held->files + held->count; other++)
        is_last &= !share_bytes(other, file) || (other->chosen && other <= file);
    char target[HUB_PATH_SIZE] = "", blob[HUB_PATH_SIZE];
    bool is_link = readlink(file->path, target, sizeof target - 1) > 0;
    if (unlink(file->path) != 0)
        return file_error(error, "delete", file->path);
    if (!is_last)
        return true;
    *freed += (uint64_t)file->facts.st_size;
    return !is_link ||
           (hub_cache_path(repo, blob, error, "blobs/%s", path_name(target)) &&
            (unlink(blob) == 0 || errno == ENOENT || file_error(error, "delete", blob)));
}

bool hub_remove(const char *name, uint64_t *freed, brisk_error *error) {
    hub_repo repo = {0};
    stock held = {0};
    char folder[HUB_PATH_SIZE];
    *freed = 0;
    bool ok = hub_repo_name(&repo, name, error) && hub_cache_path(&repo, folder, error, "%s", "") &&
              take_stock(&repo, &held, error);
    bool found = ok && !repo.quant && path_kind_of(folder) == PATH_FOLDER;
    if (found) {
        *freed = repo_bytes(&repo, &held);
        ok = remove_folder(folder, error);
    }
    for (size_t i = 0; ok && i < held.count; i++) {
        found |= held.files[i].chosen;
        ok = !held.files[i].chosen || remove_file(&repo, &held, &held.files[i], freed, error);
    }
    stock_free(&held);
    return ok &&
           (found || error_set(error, BRISK_NOT_FOUND,
                               "%s is not among the downloads in %s; 'brisk list' shows those",
                               name, repo.cache));
}
