// Writing a GGUF file: set metadata and declare tensors, stream the tensors' bytes in that order,
// then finish. The destination is not touched until everything is on the disk.
#pragma once

#include "store/store.h"

typedef struct gguf_writer gguf_writer;

gguf_writer *gguf_writer_open(const char *path, brisk_error *error);
// Frees the writer, and removes what it wrote unless it has finished. Accepts NULL.
void gguf_writer_close(gguf_writer *writer);

// These copy their arguments, and a key set again keeps its last value. A failure in any of them
// is reported by the next gguf_writer_write or gguf_writer_finish.
void gguf_writer_set_u32(gguf_writer *writer, const char *key, uint32_t value);
void gguf_writer_set_i32(gguf_writer *writer, const char *key, int32_t value);
void gguf_writer_set_f32(gguf_writer *writer, const char *key, float value);
void gguf_writer_set_bool(gguf_writer *writer, const char *key, bool value);
void gguf_writer_set_string(gguf_writer *writer, const char *key, const char *value);
// items is text_view[count] for META_STRING, and otherwise an array of the C type.
void gguf_writer_set_array(gguf_writer *writer, const char *key, meta_type type, const void *items,
                           size_t count);
// Any value, such as one from a store. Keys about a file's own layout (general.alignment and
// split.*) are left out, so all of another file's metadata can be passed.
void gguf_writer_set(gguf_writer *writer, const meta_value *value);
// Reads name, type, dim_count and dims.
void gguf_writer_add_tensor(gguf_writer *writer, const tensor *shape);

// The next bytes of the tensors, in pieces of any size and with no padding.
bool gguf_writer_write(gguf_writer *writer, const void *bytes, size_t size, brisk_error *error);
// Fails if a tensor is still short of bytes.
bool gguf_writer_finish(gguf_writer *writer, brisk_error *error);
