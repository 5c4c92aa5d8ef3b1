// Reading a safetensors file: a length, that much JSON, then the tensors' bytes.
#include "store/loading.h"

#include "base/buffer.h"
#include "store/locate.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 }; // the format's own limit

static bool read_count(json_object *array, size_t index, int64_t *out) {
    json_object *item = json_object_array_get_idx(array, index);
    *out = json_object_get_int64(item);
    return json_object_is_type(item, json_type_int) && *out >= 0;
}

static bool read_extent(json_object *info, int64_t *begin, int64_t *end) {
    json_object *offsets = json_object_object_get(info, "data_offsets");
    return json_object_is_type(offsets, json_type_array) && read_count(offsets, 0, begin) &&
           read_count(offsets, 1, end) && *begin <= *end;
}

// Dimensions past the fourth fold into it.
static bool read_shape(json_object *info, tensor *entry) {
    json_object *shape = json_object_object_get(info, "shape");
    if (!json_object_is_type(shape, json_type_array))
        return false;
    size_t count = json_object_array_length(shape);
    entry->dim_count = (int)MIN(MAX(count, 1), TENSOR_MAX_DIMS);
    for (size_t i = 0; i < count; i++) {
        int64_t size, *dim = &entry->dims[MIN(i, TENSOR_MAX_DIMS - 1)];
        if (!read_count(shape, count - 1 - i, &size) || __builtin_mul_overflow(*dim, size, dim))
            return false;
    }
    return true;
}

static bool is_mxfp4_part(const char *name, const char *type) {
    const char *ending = strrchr(name, '_');
    return strcmp(type, "U8") == 0 && ending &&
           (strcmp(ending, "_blocks") == 0 || strcmp(ending, "_scales") == 0);
}

static bool add_packed(store *files, named_bytes part, brisk_error *error) {
    part.name = store_copy_text(files, (text_view){part.name, strlen(part.name)}, error);
    if (!part.name ||
        !ARRAY_RESERVE(files->packed, files->packed_capacity, files->packed_count + 1))
        return error_no_memory(error);
    files->packed[files->packed_count++] = part;
    return true;
}

static bool read_tensor(store *files, const char *name, json_object *info, const uint8_t *data,
                        brisk_error *error) {
    tensor entry = {.dims = {1, 1, 1, 1}};
    const char *type = json_object_get_string(json_object_object_get(info, "dtype"));
    int64_t begin, end;
    if (!type || !read_shape(info, &entry) || !read_extent(info, &begin, &end))
        return bad_model(error, "tensor %.200s has a bad type, shape or extent: " DOWNLOAD_AGAIN,
                         name);
    if (strcmp(type, "I64") == 0 || strcmp(type, "BOOL") == 0)
        return true; // saved positions and masks, never weights
    if (is_mxfp4_part(name, type))
        return add_packed(files, (named_bytes){name, data + begin, (size_t)(end - begin)}, error);
    if (!quant_type_from_name(type, &entry.type) || quant_format_of(entry.type)->split)
        return bad_model(error,
                         "tensor %.200s has type %.20s, and brisk reads only F32, F16 and BF16 "
                         "from safetensors; use the unquantised model or a GGUF file",
                         name, type);
    entry.stored_type = entry.type;
    entry.name = store_copy_text(files, (text_view){name, strlen(name)}, error);
    if (!entry.name || !store_add_tensor(files, &entry, error))
        return false;
    if (tensor_size(&entry) != (uint64_t)(end - begin))
        return bad_model(
            error, "tensor %.200s has a size that does not match its shape: " DOWNLOAD_AGAIN, name);
    return store_place_tensor(files, &files->tensors[files->tensor_count - 1], data + begin, error);
}

static bool check_extents(json_object *header, size_t data_start, size_t file_size,
                          brisk_error *error) {
    uint64_t last = 0, total = 0;
    json_object_iter entry;
    json_object_object_foreachC(header, entry) {
        int64_t begin, end;
        if (read_extent(entry.val, &begin, &end)) {
            last = MAX(last, (uint64_t)end);
            total += end - begin;
        }
    }
    if (data_start + last > file_size)
        return store_truncated(data_start + last, file_size, error);
    return total <= last || bad_model(error, "its tensors overlap: " DOWNLOAD_AGAIN);
}

static bool read_file(store *files, const file_map *map, brisk_error *error) {
    uint64_t length = UINT64_MAX;
    if (map->size >= LENGTH_BYTES)
        memcpy(&length, map->data, sizeof length);
    if (length > MAX_HEADER_BYTES) {
        if (!explain_foreign_file(map->data, map->size, error))
            bad_model(error, "it has no safetensors header: " DOWNLOAD_AGAIN);
        return false;
    }
    size_t data_start = LENGTH_BYTES + length;
    if (data_start > map->size)
        return bad_model(error,
                         "the file is truncated: its header alone should have %zu bytes, but it "
                         "has %zu; download it again",
                         data_start, map->size);
    json_object *header = json_parse_object((const char *)map->data + LENGTH_BYTES, length, error);
    if (!header)
        return false;
    json_object_object_del(header, "__metadata__");
    bool ok = check_extents(header, data_start, map->size, error);
    json_object_iter entry;
    json_object_object_foreachC(header, entry) {
        ok = ok && read_tensor(files, entry.key, entry.val, map->data + data_start, error);
    }
    json_object_put(header);
    return ok;
}

bool safetensors_load(store *files, const char *path, brisk_error *error) {
    file_map map;
    return store_map(files, path, &map, error) &&
           (read_file(files, &map, error) || error_prefix(error, "%s", path));
}
