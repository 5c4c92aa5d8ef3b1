#include "models/key_writer.h"

#include <stdio.h>

const char *keys_full_name(key_writer *out, const char *key) {
    snprintf(out->key, sizeof out->key, "%s.%s", out->prefix, key);
    return out->key;
}

void keys_put_size(key_writer *out, const char *key, int value) {
    gguf_writer_set_u32(out->writer, keys_full_name(out, key), value);
}

void keys_put_number(key_writer *out, const char *key, float value) {
    gguf_writer_set_f32(out->writer, keys_full_name(out, key), value);
}

void keys_put_list(key_writer *out, const char *key, meta_type type, const void *items, int count) {
    gguf_writer_set_array(out->writer, keys_full_name(out, key), type, items, (size_t)count);
}
