#include "store/projectors.h"

#include <ctype.h>
#include <stdlib.h>

#include "store/locate.h"
#include "store/shards.h"

// Shorter stretches are shared by chance, or are the name of a format.
enum { MAX_NAME = 256, LEAST_SHARED = 5 };

bool is_projector_name(const char *path) {
    return path_has_suffix(path, ".gguf") && strcasestr(path_name(path), "mmproj");
}

// Keeps the letters and digits before the extension, since publishers punctuate as they like.
static void simplify(const char *path, char out[MAX_NAME]) {
    const char *name = path_name(path), *end = strrchr(name, '.');
    size_t length = 0;
    for (; *name && name != end && length + 1 < MAX_NAME; name++)
        if (isalnum((unsigned char)*name))
            out[length++] = (char)tolower((unsigned char)*name);
    out[length] = '\0';
}

static size_t longest_shared(const char *first_path, const char *second_path) {
    char first[MAX_NAME], second[MAX_NAME];
    simplify(first_path, first);
    simplify(second_path, second);
    size_t longest = 0;
    for (const char *a = first; *a; a++) {
        for (const char *b = second; *b; b++) {
            size_t length = 0;
            while (a[length] && a[length] == b[length])
                length++;
            longest = MAX(longest, length);
        }
    }
    return longest < LEAST_SHARED ? 0 : longest;
}

static bool is_f16(const char *path) {
    const char *name = path_name(path);
    return strcasestr(name, "f16") && !strcasestr(name, "bf16");
}

bool projector_precedes(const char *model, const char *a, const char *b) {
    size_t with_a = longest_shared(model, a), with_b = longest_shared(model, b);
    return with_a != with_b ? with_a > with_b : is_f16(a) && !is_f16(b);
}

// Such as mmproj-model-f16.gguf.
static bool names_no_model(const char *path) {
    static const char *const WORDS[] = {"mmproj", "model", "ggml", "bf16", "f16", "f32", "q80"};
    char name[MAX_NAME];
    simplify(path, name);
    size_t left = strlen(name);
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        left -= strstr(name, WORDS[i]) ? MIN(strlen(WORDS[i]), left) : 0;
    return left == 0;
}

static bool has_other_models(const char *model, const name_list *entries) {
    const char *own = path_name(model);
    bool others = false;
    for (size_t i = 0; i < entries->count; i++) {
        const char *name = entries->names[i];
        others |= is_gguf_model_name(name) && strcmp(name, own) != 0 && !shards_match(own, name);
    }
    return others;
}

static bool insert_ranked(const char *model, const char *path, name_list *paths,
                          brisk_error *error) {
    if (!path || !name_list_add(paths, path, error))
        return error_no_memory(error);
    char **names = paths->names;
    for (size_t i = paths->count - 1; i > 0 && projector_precedes(model, names[i], names[i - 1]);
         i--) {
        char *later = names[i - 1];
        names[i - 1] = names[i];
        names[i] = later;
    }
    return true;
}

// A folder that can be entered but not listed has none.
static bool add_projectors(const char *model, const char *folder, name_list *paths,
                           brisk_error *error) {
    name_list entries = {0};
    bool ok = folder || error_no_memory(error);
    size_t count = ok && folder_list(folder, &entries, NULL) ? entries.count : 0;
    bool crowded = has_other_models(model, &entries);
    for (size_t i = 0; ok && i < count; i++) {
        const char *name = entries.names[i];
        if (!is_projector_name(name) ||
            (crowded && !names_no_model(name) && longest_shared(model, name) == 0))
            continue;
        char *path = path_join(folder, name);
        ok = insert_ranked(model, path, paths, error);
        free(path);
    }
    name_list_free(&entries);
    return ok;
}

bool projectors_beside(const char *model, name_list *paths, brisk_error *error) {
    char *folder = path_parent(model), *above = folder ? path_parent(folder) : NULL;
    bool ok = add_projectors(model, folder, paths, error);
    // Repositories put a split model in a folder named for its quantisation, and the projector
    // above.
    if (ok && paths->count == 0 && strstr(path_name(model), "-of-") &&
        strstr(path_name(model), path_name(folder)))
        ok = add_projectors(model, above, paths, error);
    free(above);
    free(folder);
    return ok;
}
