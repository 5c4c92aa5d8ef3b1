// The inside of a store, for the readers of each format that fill it.
#pragma once

#include <json-c/json.h>

#include "base/file.h"
#include "store/store.h"

typedef struct named {
    const char *name;
    size_t position;
} named;

typedef struct named_bytes {
    const char *name;
    const uint8_t *data;
    size_t size;
} named_bytes;

struct store {
    store_format format;
    char *path;
    file_map *maps;
    size_t map_count, map_capacity;
    void **allocations;
    size_t allocation_count, allocation_capacity;
    tensor *tensors; // in the files' order
    size_t tensor_count, tensor_capacity;
    named_bytes *packed;
    size_t packed_count, packed_capacity;
    meta_value *metas;
    size_t meta_count, meta_capacity;
    named *sorted_tensors, *sorted_metas;
};

#define DOWNLOAD_AGAIN "the file is damaged; download it again"
#define bad_model(error, ...) error_set(error, BRISK_BAD_MODEL, __VA_ARGS__)

// What these three give lasts until the store closes.
bool store_map(store *files, const char *path, file_map *out, brisk_error *error);
void *store_allocate(store *files, size_t size, brisk_error *error);
char *store_copy_text(store *files, text_view text, brisk_error *error);

// Checks that the shape is whole blocks and small enough for tensor_size, then adds the tensor.
bool store_add_tensor(store *files, const tensor *entry, brisk_error *error);
// Points a tensor at its checked bytes in a mapping, or at a copy if they are misaligned.
bool store_place_tensor(store *files, tensor *entry, const uint8_t *data, brisk_error *error);
bool store_truncated(uint64_t expected, uint64_t actual, brisk_error *error);

// path is a GGUF file, or any shard of a set.
bool gguf_load(store *files, const char *path, brisk_error *error);
// Adds one file's tensors.
bool safetensors_load(store *files, const char *path, brisk_error *error);

// The size of one item in a file; 0 for strings and arrays.
size_t meta_type_size(meta_type type);
// The caller releases the result, which is a JSON object.
json_object *json_parse_object(const char *text, size_t length, brisk_error *error);
