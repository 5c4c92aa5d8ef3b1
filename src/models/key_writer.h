// Writes GGUF keys that share a prefix.
#pragma once

#include "store/gguf_writer.h"

typedef struct key_writer {
    gguf_writer *writer;
    const char *prefix;
    char key[128];
} key_writer;

// Valid until the next call.
const char *keys_full_name(key_writer *out, const char *key);
void keys_put_size(key_writer *out, const char *key, int value);
void keys_put_number(key_writer *out, const char *key, float value);
void keys_put_list(key_writer *out, const char *key, meta_type type, const void *items, int count);
