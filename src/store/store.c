// The directory of tensors and metadata: what owns it, and lookups in it.
#include "store/loading.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/region.h"
#include "store/locate.h"

// Far above any real tensor, and far enough below 2^63 that no size in bytes overflows.
static const int64_t MAX_TENSOR_VALUES = (int64_t)1 << 48;

bool store_map(store *files, const char *path, file_map *out, brisk_error *error) {
    if (!ARRAY_RESERVE(files->maps, files->map_capacity, files->map_count + 1))
        return error_no_memory(error);
    if (!file_map_open(out, path, error))
        return false;
    files->maps[files->map_count++] = *out;
    return true;
}

void *store_allocate(store *files, size_t size, brisk_error *error) {
    void *memory = NULL;
    if (ARRAY_RESERVE(files->allocations, files->allocation_capacity, files->allocation_count + 1))
        memory = malloc(MAX(size, 1));
    if (memory)
        files->allocations[files->allocation_count++] = memory;
    else
        error_no_memory(error);
    return memory;
}

char *store_copy_text(store *files, text_view text, brisk_error *error) {
    char *copy = store_allocate(files, text.length + 1, error);
    if (copy) {
        memcpy(copy, text.data, text.length);
        copy[text.length] = '\0';
    }
    return copy;
}

bool store_add_tensor(store *files, const tensor *entry, brisk_error *error) {
    int64_t values = 1;
    for (int i = 0; i < TENSOR_MAX_DIMS; i++) {
        if (entry->dims[i] < 0 || entry->dims[i] > MAX_TENSOR_VALUES / values)
            return bad_model(error, "tensor %.200s has an impossible shape: " DOWNLOAD_AGAIN,
                             entry->name);
        values *= MAX(entry->dims[i], 1);
    }
    const quant_format *format = quant_format_of(entry->type);
    if (entry->dims[0] % format->block_values)
        return bad_model(error,
                         "tensor %.200s has rows of %" PRId64
                         ", which are not whole %s blocks: " DOWNLOAD_AGAIN,
                         entry->name, entry->dims[0], format->name);
    if (!ARRAY_RESERVE(files->tensors, files->tensor_capacity, files->tensor_count + 1))
        return error_no_memory(error);
    files->tensors[files->tensor_count++] = *entry;
    return true;
}

bool store_place_tensor(store *files, tensor *entry, const uint8_t *data, brisk_error *error) {
    const quant_format *format = quant_format_of(entry->type);
    entry->mapped = format->split || (uintptr_t)data % format->block_bytes == 0;
    entry->data = data;
    if (entry->mapped)
        return true;
    uint8_t *copy = store_allocate(files, tensor_size(entry), error);
    if (!copy)
        return false;
    entry->data = memcpy(copy, data, tensor_size(entry));
    region_evict(data, tensor_size(entry));
    return true;
}

bool store_truncated(uint64_t expected, uint64_t actual, brisk_error *error) {
    return bad_model(error,
                     "the file is truncated: it should have %" PRIu64 " bytes but has %" PRIu64
                     "; download it again",
                     expected, actual);
}

static int compare_named(const void *left, const void *right) {
    return strcmp(((const named *)left)->name, ((const named *)right)->name);
}

static bool sort_names(named *names, size_t count, const char *kind, brisk_error *error) {
    qsort(names, count, sizeof *names, compare_named);
    for (size_t i = 1; i < count; i++)
        if (compare_named(&names[i - 1], &names[i]) == 0)
            return bad_model(error, "%s %.200s appears twice: " DOWNLOAD_AGAIN, kind,
                             names[i].name);
    return true;
}

static const named *find_name(const named *names, size_t count, const char *name) {
    return bsearch(&(named){.name = name}, names, count, sizeof *names, compare_named);
}

static bool index_names(store *files, brisk_error *error) {
    files->sorted_tensors = store_allocate(files, files->tensor_count * sizeof(named), error);
    files->sorted_metas = store_allocate(files, files->meta_count * sizeof(named), error);
    if (!files->sorted_tensors || !files->sorted_metas)
        return false;
    for (size_t i = 0; i < files->tensor_count; i++)
        files->sorted_tensors[i] = (named){files->tensors[i].name, i};
    for (size_t i = 0; i < files->meta_count; i++)
        files->sorted_metas[i] = (named){files->metas[i].key, i};
    return (sort_names(files->sorted_tensors, files->tensor_count, "tensor", error) &&
            sort_names(files->sorted_metas, files->meta_count, "key", error)) ||
           error_prefix(error, "%s", files->path);
}

static bool load(store *files, const char *path, brisk_error *error) {
    name_list paths = {0};
    bool ok = locate_model(path, &files->format, &paths, error);
    if (ok && files->format == STORE_GGUF) {
        ok = gguf_load(files, paths.names[0], error);
    } else if (ok) {
        files->path = path_parent(paths.names[0]);
        ok = files->path || error_no_memory(error);
        for (size_t i = 0; ok && i < paths.count; i++)
            ok = safetensors_load(files, paths.names[i], error);
    }
    name_list_free(&paths);
    return ok;
}

store *store_open(const char *path, brisk_error *error) {
    store *files = calloc(1, sizeof *files);
    if (!files) {
        error_no_memory(error);
        return NULL;
    }
    if (load(files, path, error) && index_names(files, error))
        return files;
    store_close(files);
    return NULL;
}

void store_close(store *files) {
    if (!files)
        return;
    for (size_t i = 0; i < files->map_count; i++)
        file_map_close(&files->maps[i]);
    for (size_t i = 0; i < files->allocation_count; i++)
        free(files->allocations[i]);
    free(files->maps);
    free(files->allocations);
    free(files->tensors);
    free(files->packed);
    free(files->metas);
    free(files->path);
    free(files);
}

store_format store_format_of(const store *files) {
    return files->format;
}

const char *store_path(const store *files) {
    return files->path;
}

const file_map *store_files(const store *files, size_t *count) {
    *count = files->map_count;
    return files->maps;
}

bool store_has_file(const store *files, const char *path) {
    for (size_t i = 0; i < files->map_count; i++)
        if (file_map_is(&files->maps[i], path))
            return true;
    return false;
}

size_t store_tensor_count(const store *files) {
    return files->tensor_count;
}

tensor *store_tensor_at(store *files, size_t index) {
    return &files->tensors[index];
}

tensor *store_tensor(store *files, const char *name) {
    const named *found = find_name(files->sorted_tensors, files->tensor_count, name);
    return found ? &files->tensors[found->position] : NULL;
}

const uint8_t *store_packed_bytes(const store *files, const char *name, size_t *size) {
    for (size_t i = 0; i < files->packed_count; i++) {
        if (strcmp(files->packed[i].name, name) == 0) {
            *size = files->packed[i].size;
            return files->packed[i].data;
        }
    }
    return NULL;
}

size_t store_meta_count(const store *files) {
    return files->meta_count;
}

const meta_value *store_meta_at(const store *files, size_t index) {
    return &files->metas[index];
}

const meta_value *store_meta(const store *files, const char *key) {
    const named *found = find_name(files->sorted_metas, files->meta_count, key);
    return found ? &files->metas[found->position] : NULL;
}

json_object *json_parse_object(const char *text, size_t length, brisk_error *error) {
    json_tokener *parser = json_tokener_new();
    if (!parser) {
        error_no_memory(error);
        return NULL;
    }
    json_object *value = json_tokener_parse_ex(parser, text, (int)MIN(length, INT_MAX));
    if (!json_object_is_type(value, json_type_object)) {
        enum json_tokener_error fault = json_tokener_get_error(parser);
        bad_model(error, "bad JSON at byte %zu (%s): " DOWNLOAD_AGAIN,
                  json_tokener_get_parse_end(parser),
                  fault == json_tokener_success    ? "not an object"
                  : fault == json_tokener_continue ? "it ends early"
                                                   : json_tokener_error_desc(fault));
        json_object_put(value);
        value = NULL;
    }
    json_tokener_free(parser);
    return value;
}

bool store_read_file(const store *files, const char *name, char **out, size_t *length,
                     brisk_error *error) {
    *out = NULL;
    if (length)
        *length = 0;
    if (files->format == STORE_GGUF)
        return true;
    char *path = path_join(files->path, name);
    if (!path)
        return error_no_memory(error);
    bool absent = path_kind_of(path) == PATH_ABSENT;
    if (!absent)
        *out = file_read_text(path, length, error);
    free(path);
    return absent || *out;
}

bool store_read_json(const store *files, const char *name, json_object **out, brisk_error *error) {
    *out = NULL;
    char *text;
    size_t length;
    if (!store_read_file(files, name, &text, &length, error))
        return false;
    if (!text)
        return true;
    *out = json_parse_object(text, length, error);
    if (!*out) {
        explain_foreign_file(text, length, error);
        error_prefix(error, "%s/%s", files->path, name);
    }
    free(text);
    return *out != NULL;
}
