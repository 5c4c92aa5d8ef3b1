#include "store/gguf_writer.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/file_write.h"
#include "store/loading.h"

enum { VERSION = 3, ALIGNMENT = 32 };

struct gguf_writer {
    char *path;
    output_file file;
    brisk_error failure; // the first one
    buffer *metas;       // each encoded, starting with its key
    size_t meta_count, meta_capacity;
    buffer table;
    uint64_t *tensor_sizes;
    size_t tensor_count, tensor_capacity;
    uint64_t next_offset;
    size_t current;        // the tensor being streamed
    uint64_t current_done; // its bytes so far
};

#define APPEND_AS(out, type, value) buffer_append(out, &(type){(type)(value)}, sizeof(type))

static void append_text(buffer *out, const char *text, size_t length) {
    APPEND_AS(out, uint64_t, length);
    buffer_append(out, text, length);
}

gguf_writer *gguf_writer_open(const char *path, brisk_error *error) {
    gguf_writer *writer = calloc(1, sizeof *writer);
    if (writer)
        writer->path = strdup(path);
    if (!writer || !writer->path)
        error_no_memory(error);
    else if (output_open_temporary(&writer->file, path, error))
        return writer;
    gguf_writer_close(writer);
    return NULL;
}

void gguf_writer_close(gguf_writer *writer) {
    if (!writer)
        return;
    output_close(&writer->file);
    for (size_t i = 0; i < writer->meta_count; i++)
        buffer_free(&writer->metas[i]);
    buffer_free(&writer->table);
    free(writer->metas);
    free(writer->tensor_sizes);
    free(writer->path);
    free(writer);
}

static bool can_declare(gguf_writer *writer, const char *name) {
    if (!writer->failure.status && writer->file.size)
        error_set(&writer->failure, BRISK_INTERNAL_ERROR, "%s was declared after writing began",
                  name);
    return !writer->failure.status;
}

// An empty buffer: the key's old place, or a new one.
static buffer *meta_slot(gguf_writer *writer, const char *key) {
    uint64_t length = strlen(key);
    for (size_t i = 0; i < writer->meta_count; i++) {
        buffer *slot = &writer->metas[i];
        if (memcmp(slot->data, &length, sizeof length) == 0 &&
            memcmp(slot->data + sizeof length, key, length) == 0) {
            buffer_truncate(slot, 0);
            return slot;
        }
    }
    if (!ARRAY_RESERVE(writer->metas, writer->meta_capacity, writer->meta_count + 1))
        return NULL;
    writer->metas[writer->meta_count] = (buffer){0};
    return &writer->metas[writer->meta_count++];
}

static bool encode_meta(buffer *out, const meta_value *value) {
    append_text(out, value->key, strlen(value->key));
    if (value->is_array)
        APPEND_AS(out, uint32_t, META_ARRAY);
    APPEND_AS(out, uint32_t, value->type);
    if (value->is_array)
        APPEND_AS(out, uint64_t, value->count);
    if (value->type == META_STRING) {
        const text_view *texts = value->items;
        for (size_t i = 0; i < value->count; i++)
            append_text(out, texts[i].data, texts[i].length);
    } else {
        buffer_append(out, value->items, value->count * meta_type_size(value->type));
    }
    return !out->failed;
}

void gguf_writer_set(gguf_writer *writer, const meta_value *value) {
    if (!can_declare(writer, value->key) || strcmp(value->key, "general.alignment") == 0 ||
        strncmp(value->key, "split.", 6) == 0)
        return;
    buffer *slot = meta_slot(writer, value->key);
    if (!slot || !encode_meta(slot, value))
        error_no_memory(&writer->failure);
}

static void set_scalar(gguf_writer *writer, const char *key, meta_type type, const void *item) {
    gguf_writer_set(writer, &(meta_value){.key = key, .type = type, .count = 1, .items = item});
}

void gguf_writer_set_u32(gguf_writer *writer, const char *key, uint32_t value) {
    set_scalar(writer, key, META_U32, &value);
}

void gguf_writer_set_i32(gguf_writer *writer, const char *key, int32_t value) {
    set_scalar(writer, key, META_I32, &value);
}

void gguf_writer_set_f32(gguf_writer *writer, const char *key, float value) {
    set_scalar(writer, key, META_F32, &value);
}

void gguf_writer_set_bool(gguf_writer *writer, const char *key, bool value) {
    set_scalar(writer, key, META_BOOL, &(uint8_t){value});
}

void gguf_writer_set_string(gguf_writer *writer, const char *key, const char *value) {
    set_scalar(writer, key, META_STRING, &(text_view){value, strlen(value)});
}

void gguf_writer_set_array(gguf_writer *writer, const char *key, meta_type type, const void *items,
                           size_t count) {
    gguf_writer_set(
        writer,
        &(meta_value){.key = key, .type = type, .is_array = true, .count = count, .items = items});
}

void gguf_writer_add_tensor(gguf_writer *writer, const tensor *shape) {
    if (!can_declare(writer, shape->name))
        return;
    buffer *table = &writer->table;
    append_text(table, shape->name, strlen(shape->name));
    APPEND_AS(table, uint32_t, shape->dim_count);
    size_t values = 1;
    for (int i = 0; i < shape->dim_count; i++) {
        APPEND_AS(table, uint64_t, shape->dims[i]);
        values *= shape->dims[i];
    }
    APPEND_AS(table, uint32_t, shape->type);
    APPEND_AS(table, uint64_t, writer->next_offset);

    const quant_format *format = quant_format_of(shape->type);
    if (shape->dims[0] % format->block_values) {
        error_set(&writer->failure, BRISK_INVALID_ARGUMENT,
                  "the rows of %s are not whole %s blocks", shape->name, format->name);
    } else if (table->failed || !ARRAY_RESERVE(writer->tensor_sizes, writer->tensor_capacity,
                                               writer->tensor_count + 1)) {
        error_no_memory(&writer->failure);
    } else {
        size_t size = quant_size(shape->type, values);
        writer->tensor_sizes[writer->tensor_count++] = size;
        writer->next_offset += ROUND_UP(size, ALIGNMENT);
    }
}

static bool put(gguf_writer *writer, const void *bytes, size_t size) {
    return output_write(&writer->file, bytes, size, &writer->failure);
}

static bool pad(gguf_writer *writer) {
    static const uint8_t ZEROS[ALIGNMENT];
    return put(writer, ZEROS, -writer->file.size % ALIGNMENT);
}

static bool put_header(gguf_writer *writer) {
    const struct {
        char magic[4];
        uint32_t version;
        uint64_t tensor_count, meta_count;
    } start = {{'G', 'G', 'U', 'F'}, VERSION, writer->tensor_count, writer->meta_count};
    bool ok = put(writer, &start, sizeof start);
    for (size_t i = 0; ok && i < writer->meta_count; i++)
        ok = put(writer, writer->metas[i].data, writer->metas[i].length);
    return ok && put(writer, writer->table.data, writer->table.length) && pad(writer);
}

static bool put_tensor_bytes(gguf_writer *writer, const uint8_t *bytes, size_t size) {
    if (writer->failure.status || (writer->file.size == 0 && !put_header(writer)))
        return false;
    for (; writer->current < writer->tensor_count; writer->current++, writer->current_done = 0) {
        uint64_t lacking = writer->tensor_sizes[writer->current] - writer->current_done;
        size_t part = MIN(size, lacking);
        if (!put(writer, bytes, part))
            return false;
        writer->current_done += part;
        if (part < lacking)
            return true;
        if (!pad(writer))
            return false;
        bytes += part;
        size -= part;
    }
    return size == 0 ||
           error_set(&writer->failure, BRISK_INTERNAL_ERROR,
                     "more bytes were written than the tensors of %s hold", writer->path);
}

bool gguf_writer_write(gguf_writer *writer, const void *bytes, size_t size, brisk_error *error) {
    return put_tensor_bytes(writer, bytes, size) ||
           error_set(error, writer->failure.status, "%s", writer->failure.message);
}

bool gguf_writer_finish(gguf_writer *writer, brisk_error *error) {
    if (!gguf_writer_write(writer, "", 0, error))
        return false;
    if (writer->current < writer->tensor_count)
        return error_set(error, BRISK_INTERNAL_ERROR, "tensor %zu of %s is short of bytes",
                         writer->current, writer->path);
    return output_commit(&writer->file, writer->path, error);
}
