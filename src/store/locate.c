#include "store/locate.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "store/loading.h"
#include "store/shards.h"

#define PICKLE_ADVICE                                                                              \
    "a PyTorch checkpoint, which brisk does not load; use the model's safetensors or GGUF files"
#define OLD_GGML_ADVICE "in the old GGML format; download the model as GGUF"
#define HTML_ADVICE                                                                                \
    "a web page, not a model file; download from the file's /resolve/ address, not its /blob/ "    \
    "page"

bool explain_foreign_file(const void *bytes, size_t size, brisk_error *error) {
    static const struct {
        const char *start, *advice;
    } SIGNATURES[] = {
        {"version https://git-lfs",
         "a git-lfs pointer, not the file itself; run `git lfs pull` in its folder"},
        {"<!doctype", HTML_ADVICE},
        {"<html", HTML_ADVICE},
        {"PK\x03\x04", "a zip archive or " PICKLE_ADVICE},
        {"\x80\x02", PICKLE_ADVICE},
        {"lmgg", OLD_GGML_ADVICE},
        {"fmgg", OLD_GGML_ADVICE},
        {"tjgg", OLD_GGML_ADVICE},
    };
    if (size == 0)
        return !bad_model(error, "the file is empty; download it again");
    const char *text = bytes;
    for (; size && (*text == '\n' || *text == '\r' || *text == ' '); size--)
        text++;
    for (size_t i = 0; i < COUNT_OF(SIGNATURES); i++) {
        size_t length = strlen(SIGNATURES[i].start);
        if (size >= length && strncasecmp(text, SIGNATURES[i].start, length) == 0)
            return !bad_model(error, "this is %s", SIGNATURES[i].advice);
    }
    return false;
}

bool is_gguf_model_name(const char *path) {
    const char *name = path_name(path);
    return path_has_suffix(name, ".gguf") && !strcasestr(name, "mmproj") &&
           !path_has_suffix(name, "imatrix.gguf") && strncmp(name, "imatrix", 7) != 0;
}

static bool is_safetensors_name(const char *name) {
    return path_has_suffix(name, ".safetensors");
}

static bool is_pickle_name(const char *name) {
    return strncmp(name, "pytorch_model", 13) == 0 || path_has_suffix(name, ".pth");
}

static bool is_single_name(const char *name) {
    return strcmp(name, SAFETENSORS_SINGLE) == 0;
}

static bool is_index_name(const char *name) {
    return strcmp(name, SAFETENSORS_INDEX) == 0;
}

static const char *first_match(const name_list *entries, bool matches(const char *)) {
    for (size_t i = 0; i < entries->count; i++)
        if (matches(entries->names[i]))
            return entries->names[i];
    return NULL;
}

static bool add_joined(name_list *paths, const char *folder, const char *name, brisk_error *error) {
    char *path = path_join(folder, name);
    bool ok = path ? name_list_add(paths, path, error) : error_no_memory(error);
    free(path);
    return ok;
}

static bool add_weight_map(json_object *index, const char *folder, name_list *paths,
                           brisk_error *error) {
    json_object *map = json_object_object_get(index, "weight_map");
    if (!json_object_is_type(map, json_type_object) || json_object_object_length(map) == 0)
        return bad_model(error, "it has no weight_map: " DOWNLOAD_AGAIN);
    json_object_iter entry;
    json_object_object_foreachC(map, entry) {
        const char *name = json_object_get_string(entry.val);
        if (!json_object_is_type(entry.val, json_type_string) || strchr(name, '/'))
            return bad_model(
                error, "tensor %.200s is not in a file of this folder: " DOWNLOAD_AGAIN, entry.key);
        if (!add_joined(paths, folder, name, error))
            return false;
    }
    name_list_sort(paths);
    return true;
}

static bool locate_indexed(const char *folder, name_list *paths, brisk_error *error) {
    const store view = {.format = STORE_SAFETENSORS, .path = (char *)folder};
    json_object *index;
    if (!store_read_json(&view, SAFETENSORS_INDEX, &index, error))
        return false;
    bool ok = add_weight_map(index, folder, paths, error) ||
              error_prefix(error, "%s/" SAFETENSORS_INDEX, folder);
    json_object_put(index);
    return ok && shards_check_present(paths, error);
}

// Fails, naming the candidates, unless all that match are one file or one set of shards.
static bool check_one_model(const char *folder, const name_list *entries,
                            bool matches(const char *), brisk_error *error) {
    buffer names = {0};
    const char *last = NULL;
    size_t models = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const char *name = entries->names[i];
        if (!matches(name) || (last && shards_match(last, name)))
            continue;
        buffer_printf(&names, "%s%s", models++ ? ", " : "", name);
        last = name;
    }
    if (models > 1)
        error_set(error, BRISK_INVALID_ARGUMENT, "%s holds %zu models; give the path of one: %s",
                  folder, models, names.failed ? last : names.data);
    buffer_free(&names);
    return models == 1;
}

static bool identify_file(const char *path, store_format *format, brisk_error *error) {
    file_map map;
    if (!file_map_open(&map, path, error))
        return false;
    bool gguf = map.size >= 4 && memcmp(map.data, "GGUF", 4) == 0;
    bool safetensors = map.size > 8 && map.data[7] == 0 && map.data[8] == '{';
    if (!gguf && !safetensors) {
        if (!explain_foreign_file(map.data, map.size, error))
            bad_model(
                error,
                "this is not a GGUF or safetensors file; give one of those, or a model's folder");
        error_prefix(error, "%s", path);
    }
    file_map_close(&map);
    *format = gguf ? STORE_GGUF : STORE_SAFETENSORS;
    return gguf || safetensors;
}

static bool locate_file(const char *path, store_format *format, name_list *paths,
                        brisk_error *error) {
    if (!identify_file(path, format, error))
        return false;
    if (*format == STORE_GGUF)
        return name_list_add(paths, path, error);
    return shards_list(path, paths, error) && shards_check_present(paths, error);
}

// A Hugging Face model's own weights come first, then GGUF files, then any other safetensors.
static bool locate_in_folder(const char *folder, const name_list *entries, store_format *format,
                             name_list *paths, brisk_error *error) {
    static bool (*const KINDS[])(const char *) = {is_single_name, is_index_name, is_gguf_model_name,
                                                  is_safetensors_name};
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        const char *name = first_match(entries, KINDS[i]);
        if (!name)
            continue;
        *format = STORE_SAFETENSORS;
        if (is_index_name(name))
            return locate_indexed(folder, paths, error);
        char *path = path_join(folder, name);
        bool ok = path ? check_one_model(folder, entries, KINDS[i], error) &&
                             locate_file(path, format, paths, error)
                       : error_no_memory(error);
        free(path);
        return ok;
    }
    const char *pickle = first_match(entries, is_pickle_name);
    if (pickle)
        return bad_model(error, "%s: %s is " PICKLE_ADVICE, folder, pickle);
    return error_set(
        error, BRISK_NOT_FOUND,
        "%s holds no .gguf or .safetensors model; give the folder that has the weights", folder);
}

bool locate_model(const char *path, store_format *format, name_list *paths, brisk_error *error) {
    if (path_kind_of(path) != PATH_FOLDER)
        return locate_file(path, format, paths, error);
    name_list entries = {0};
    bool ok = folder_list(path, &entries, error) &&
              locate_in_folder(path, &entries, format, paths, error);
    name_list_free(&entries);
    return ok;
}
