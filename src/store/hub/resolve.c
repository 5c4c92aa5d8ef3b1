// From what the user typed to a path: on disk, in the cache, or from the hub, in that order.
#include "store/hub/repo.h"

#include "base/log.h"

// main moves only after the files are whole, so a broken update leaves the old model usable.
static bool fetch(const hub_repo *repo, const hub_tree *tree, char path[HUB_PATH_SIZE],
                  brisk_error *error) {
    name_list chosen = {0};
    const char *entry;
    bool ok = hub_tree_choose(repo, tree, &chosen, &entry, error) &&
              hub_download(repo, tree, &chosen, error) && hub_cache_save(repo, tree, error) &&
              hub_cache_path(repo, path, error, "snapshots/%s/%s", tree->commit, entry);
    name_list_free(&chosen);
    return ok;
}

static bool resolve_repo(const hub_repo *repo, char path[HUB_PATH_SIZE], brisk_error *error) {
    hub_copy copy =
        repo->options.refresh && !repo->offline ? COPY_NONE : hub_cache_find(repo, path);
    if (copy == COPY_WHOLE)
        return true;
    if (repo->offline)
        return copy == COPY_FALLBACK ||
               error_set(error, BRISK_NOT_FOUND,
                         "%s%s%s is not wholly in the cache at %s, and HF_HUB_OFFLINE is set; "
                         "unset it to download the model",
                         repo->id, repo->quant ? ":" : "", repo->quant ? repo->quant : "",
                         repo->cache);
    hub_tree tree = {0};
    bool ok = hub_list(repo, &tree, error);
    if (ok) {
        ok = fetch(repo, &tree, path, error);
    } else if (copy == COPY_FALLBACK) {
        log_warning("cannot check %s on the hub; using the cached %s", repo->id, path);
        ok = true;
    }
    json_object_put(tree.files);
    return ok;
}

char *hub_resolve(const char *model, const hub_options *options, brisk_error *error) {
    char path[HUB_PATH_SIZE];
    if (path_kind_of(model) == PATH_ABSENT) {
        hub_repo repo = {.options = options ? *options : (hub_options){0}};
        if (!hub_repo_init(&repo, model, error) || !resolve_repo(&repo, path, error))
            return NULL;
        if (path_has_suffix(path, "/"))
            path[strlen(path) - 1] = '\0';
        model = path;
    }
    char *copy = strdup(model);
    if (!copy)
        error_no_memory(error);
    return copy;
}
