// A model's files as one checked directory of tensors and metadata: a GGUF file, a set of split
// GGUF files, or a Hugging Face folder. Every extent is checked when it opens.
#pragma once

#include <json-c/json_object.h>

#include "base/file.h"
#include "store/tensor.h"

typedef struct store store;

typedef enum store_format { STORE_GGUF, STORE_SAFETENSORS } store_format;

// path is any shard, or a folder. A GGUF file with no tensors, as a vocabulary is, opens too.
store *store_open(const char *path, brisk_error *error);
void store_close(store *files);

store_format store_format_of(const store *files);
// The first GGUF file, or the folder: what an error about the model should name.
const char *store_path(const store *files);

// The files that hold the tensors.
const file_map *store_files(const store *files, size_t *count);
// Whether path is one of them.
bool store_has_file(const store *files, const char *path);

size_t store_tensor_count(const store *files);
tensor *store_tensor_at(store *files, size_t index);
// NULL if there is none.
tensor *store_tensor(store *files, const char *name);

// The codes or the scales of an MXFP4 tensor in safetensors, or NULL.
const uint8_t *store_packed_bytes(const store *files, const char *name, size_t *size);

// ---- GGUF metadata. A key that is absent, or of another kind, gives false or NULL. ----

// Points into the file, and is not terminated.
typedef struct text_view {
    const char *data;
    size_t length;
} text_view;

// The values are GGUF's.
typedef enum meta_type {
    META_U8,
    META_I8,
    META_U16,
    META_I16,
    META_U32,
    META_I32,
    META_F32,
    META_BOOL,
    META_STRING,
    META_ARRAY,
    META_U64,
    META_I64,
    META_F64,
} meta_type;

// A scalar reads as an array of one.
typedef struct meta_value {
    const char *key;
    meta_type type; // of the items
    bool is_array;
    size_t count;
    const void *items; // text_view[count] for strings; otherwise the file's unaligned bytes
} meta_value;

size_t store_meta_count(const store *files);
const meta_value *store_meta_at(const store *files, size_t index);
const meta_value *store_meta(const store *files, const char *key);
bool meta_int_at(const meta_value *value, size_t index, int64_t *out);
bool meta_float_at(const meta_value *value, size_t index, double *out);

bool store_int(const store *files, const char *key, int64_t *out); // integers and booleans
const char *store_string(const store *files, const char *key);     // terminated

// ---- A folder's other files. One that is absent, as all are for GGUF, sets *out to NULL. ----

// The caller releases *out with json_object_put.
bool store_read_json(const store *files, const char *name, json_object **out, brisk_error *error);
// *out is UTF-8 text, terminated, and the caller frees it.
bool store_read_file(const store *files, const char *name, char **out, size_t *length,
                     brisk_error *error);
