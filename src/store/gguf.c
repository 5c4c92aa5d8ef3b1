// Reading GGUF files, alone or as a split set: a header, metadata, a table of tensors, their bytes.
#include "store/loading.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "store/locate.h"
#include "store/shards.h"

enum { DEFAULT_ALIGNMENT = 32, LEAST_TENSOR_BYTES = 24, LEAST_META_BYTES = 13 };

// What a file says about its place in a set. One that is not split is number 0 of 1.
typedef struct split_info {
    int64_t number, count;
    int64_t tensor_total; // -1 if it is not given
} split_info;

typedef struct reader {
    store *files;
    file_map map;
    size_t position;
    int64_t alignment;
    split_info split;
    brisk_error *error;
} reader;

static bool check_room(const reader *in, uint64_t count, size_t item_size) {
    return count <= (in->map.size - in->position) / item_size ||
           bad_model(in->error,
                     "the file is truncated or damaged: its header runs past its %zu bytes; "
                     "download it again",
                     in->map.size);
}

static const void *take(reader *in, uint64_t count, size_t item_size) {
    if (!check_room(in, count, item_size))
        return NULL;
    const uint8_t *items = in->map.data + in->position;
    in->position += count * item_size;
    return items;
}

static bool read_bytes(reader *in, void *out, size_t size) {
    const void *bytes = take(in, 1, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes != NULL;
}

#define READ(in, variable) read_bytes(in, &(variable), sizeof(variable))

static bool read_text(reader *in, text_view *out) {
    uint64_t length;
    if (!READ(in, length))
        return false;
    *out = (text_view){take(in, length, 1), length};
    return out->data != NULL;
}

static const char *read_name(reader *in) {
    text_view text;
    return read_text(in, &text) ? store_copy_text(in->files, text, in->error) : NULL;
}

static bool read_strings(reader *in, meta_value *value) {
    if (!check_room(in, value->count, sizeof(uint64_t)))
        return false;
    text_view *texts = store_allocate(in->files, value->count * sizeof *texts, in->error);
    if (!texts)
        return false;
    value->items = texts;
    for (size_t i = 0; i < value->count; i++)
        if (!read_text(in, &texts[i]))
            return false;
    if (value->is_array)
        return true;
    texts->data = store_copy_text(in->files, *texts, in->error); // terminated, for store_string
    return texts->data != NULL;
}

static bool read_meta(reader *in, meta_value *value) {
    uint32_t type;
    uint64_t count = 1;
    value->key = read_name(in);
    if (!value->key || !READ(in, type))
        return false;
    value->is_array = type == META_ARRAY;
    if (value->is_array && !(READ(in, type) && READ(in, count)))
        return false;
    if (type == META_ARRAY)
        return bad_model(in->error,
                         "key %.200s is an array of arrays, which brisk does not read; convert the "
                         "model again without it",
                         value->key);
    if (type > META_F64)
        return bad_model(in->error, "key %.200s has the unknown type %" PRIu32 ": " DOWNLOAD_AGAIN,
                         value->key, type);
    value->type = (meta_type)type;
    value->count = count;
    if (type == META_STRING)
        return read_strings(in, value);
    value->items = take(in, count, meta_type_size(value->type));
    return value->items != NULL;
}

static void note_layout(reader *in, const meta_value *value) {
    int64_t *field = strcmp(value->key, "general.alignment") == 0     ? &in->alignment
                     : strcmp(value->key, "split.no") == 0            ? &in->split.number
                     : strcmp(value->key, "split.count") == 0         ? &in->split.count
                     : strcmp(value->key, "split.tensors.count") == 0 ? &in->split.tensor_total
                                                                      : NULL;
    if (field && !meta_int_at(value, 0, field))
        *field = -1;
}

static bool read_metadata(reader *in, uint64_t count) {
    store *files = in->files;
    size_t before = files->meta_count;
    for (uint64_t i = 0; i < count; i++) {
        meta_value value;
        if (!read_meta(in, &value))
            return false;
        note_layout(in, &value);
        if (!ARRAY_RESERVE(files->metas, files->meta_capacity, files->meta_count + 1))
            return error_no_memory(in->error);
        files->metas[files->meta_count++] = value;
    }
    if (in->split.count <= 1)
        in->split = (split_info){.count = 1, .tensor_total = -1};
    if (in->split.number != 0)
        files->meta_count = before; // only the first shard describes the model
    if (in->alignment < 1 || in->alignment > UINT32_MAX || in->alignment & (in->alignment - 1))
        return bad_model(in->error, "general.alignment is not a power of two: " DOWNLOAD_AGAIN);
    return true;
}

static bool refuse_type(const reader *in, const char *name, uint32_t type) {
    static const char *const NAMES[] = {
        [4] = "Q4_2",        [5] = "Q4_3",      [9] = "Q8_1",        [15] = "Q8_K",
        [24] = "I8",         [25] = "I16",      [26] = "I32",        [27] = "I64",
        [28] = "F64",        [31] = "Q4_0_4_4", [32] = "Q4_0_4_8",   [33] = "Q4_0_8_8",
        [34] = "TQ1_0",      [35] = "TQ2_0",    [36] = "IQ4_NL_4_4", [37] = "IQ4_NL_4_8",
        [38] = "IQ4_NL_8_8", [40] = "NVFP4",    [41] = "Q1_0"};
    return bad_model(
        in->error,
        "tensor %.200s has type %" PRIu32
        " (%s), which brisk does not read; use another quantisation of the model, such as Q4_K_M",
        name, type, type < COUNT_OF(NAMES) && NAMES[type] ? NAMES[type] : "unknown");
}

static bool read_tensor(reader *in, uint64_t *offset) {
    tensor entry = {.name = read_name(in), .dims = {1, 1, 1, 1}};
    uint32_t dim_count, type;
    if (!entry.name || !READ(in, dim_count))
        return false;
    if (dim_count > TENSOR_MAX_DIMS)
        return bad_model(in->error, "tensor %.200s has %" PRIu32 " dimensions: " DOWNLOAD_AGAIN,
                         entry.name, dim_count);
    for (uint32_t i = 0; i < dim_count; i++)
        if (!READ(in, entry.dims[i]))
            return false;
    if (!READ(in, type) || !read_bytes(in, offset, sizeof *offset))
        return false;
    if (!quant_format_of((quant_type)type))
        return refuse_type(in, entry.name, type);
    if (*offset % in->alignment || *offset > INT64_MAX)
        return bad_model(in->error,
                         "tensor %.200s has a misaligned or impossible offset: " DOWNLOAD_AGAIN,
                         entry.name);
    entry.dim_count = (int)MAX(dim_count, 1);
    entry.type = entry.stored_type = (quant_type)type;
    return store_add_tensor(in->files, &entry, in->error);
}

static bool has_magic_at(const file_map *map, uint64_t position) {
    return position + 4 <= map->size && memcmp(map->data + position, "GGUF", 4) == 0;
}

// offsets belong to the store's last `count` tensors.
static bool place_tensors(const reader *in, const uint64_t *offsets, size_t count) {
    store *files = in->files;
    size_t first = files->tensor_count - count;
    uint64_t start = ROUND_UP(in->position, in->alignment), end = in->position, total = 0;
    for (size_t i = 0; i < count; i++)
        end = MAX(end, start + offsets[i] + tensor_size(&files->tensors[first + i]));
    if (end > in->map.size)
        return store_truncated(end, in->map.size, in->error);
    if (in->split.count > 1 &&
        (has_magic_at(&in->map, end) || has_magic_at(&in->map, ROUND_UP(end, in->alignment))))
        return bad_model(
            in->error, "this is several shards joined into one file, as `cat` does; GGUF shards "
                       "load as they are, so keep them as separate files and give any one of them");
    for (size_t i = 0; i < count; i++) {
        tensor *entry = &files->tensors[first + i];
        total += tensor_size(entry);
        if (total > end - start)
            return bad_model(in->error, "its tensors overlap: " DOWNLOAD_AGAIN);
        if (!store_place_tensor(files, entry, in->map.data + start + offsets[i], in->error))
            return false;
    }
    return true;
}

static bool read_tensors(reader *in, uint64_t count) {
    if (!check_room(in, count, LEAST_TENSOR_BYTES))
        return false;
    uint64_t *offsets = calloc(count + 1, sizeof *offsets);
    if (!offsets)
        return error_no_memory(in->error);
    bool ok = true;
    for (uint64_t i = 0; ok && i < count; i++)
        ok = read_tensor(in, &offsets[i]);
    ok = ok && place_tensors(in, offsets, count);
    free(offsets);
    return ok;
}

static bool read_version(reader *in) {
    if (!has_magic_at(&in->map, 0)) {
        if (!explain_foreign_file(in->map.data, in->map.size, in->error))
            bad_model(in->error, "it has no GGUF header: " DOWNLOAD_AGAIN);
        return false;
    }
    in->position = 4;
    uint32_t version;
    if (!READ(in, version))
        return false;
    if (version && (version & 0xFFFFFF) == 0)
        return bad_model(in->error, "this GGUF file is big-endian; download the little-endian one");
    if (version != 2 && version != 3)
        return bad_model(
            in->error,
            "this is GGUF version %" PRIu32
            ", and brisk reads versions 2 and 3; download a current conversion of the model",
            version);
    return true;
}

static bool read_file(store *files, const char *path, split_info *split, brisk_error *error) {
    reader in = {.files = files,
                 .alignment = DEFAULT_ALIGNMENT,
                 .split = {.tensor_total = -1},
                 .error = error};
    if (!store_map(files, path, &in.map, error))
        return false;
    uint64_t tensor_count, meta_count;
    bool ok = read_version(&in) && READ(&in, tensor_count) && READ(&in, meta_count) &&
              check_room(&in, meta_count, LEAST_META_BYTES) && read_metadata(&in, meta_count) &&
              read_tensors(&in, tensor_count);
    *split = in.split;
    return ok || error_prefix(error, "%s", path);
}

static bool read_set(store *files, const name_list *paths, brisk_error *error) {
    int64_t tensor_total = -1;
    for (size_t i = 0; i < paths->count; i++) {
        split_info split;
        if (!read_file(files, paths->names[i], &split, error))
            return false;
        if (split.number != (int64_t)i || split.count != (int64_t)paths->count)
            return bad_model(error, "%s: it is not the shard that its name says; download it again",
                             paths->names[i]);
        if (i == 0)
            tensor_total = split.tensor_total;
    }
    if (tensor_total >= 0 && (uint64_t)tensor_total != files->tensor_count)
        return bad_model(error,
                         "%s: the shards should hold %" PRId64
                         " tensors but hold %zu; download them all from one version of the model",
                         paths->names[0], tensor_total, files->tensor_count);
    return true;
}

static bool keep_path(store *files, const char *path, brisk_error *error) {
    files->path = strdup(path);
    return files->path || error_no_memory(error);
}

bool gguf_load(store *files, const char *path, brisk_error *error) {
    split_info split;
    if (!read_file(files, path, &split, error))
        return false;
    if (split.count == 1)
        return keep_path(files, path, error);
    shard_name name;
    if (!shard_name_parse(path, &name) || name.count != split.count)
        return bad_model(error,
                         "%s: this is one of %" PRId64
                         " shards, but has been renamed; the others are found by names like "
                         "model-00001-of-%05" PRId64 ".gguf",
                         path, split.count, split.count);

    // The file may be any of the set, so start again from the first.
    files->tensor_count = files->meta_count = 0;
    name_list paths = {0};
    bool ok = shards_list(path, &paths, error) && shards_check_present(&paths, error) &&
              read_set(files, &paths, error) && keep_path(files, paths.names[0], error);
    name_list_free(&paths);
    return ok;
}
