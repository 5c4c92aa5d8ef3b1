// The API keys, of which only digests are kept.
#pragma once

#include "base/error.h"

// A zeroed ring is empty.
typedef struct key_ring {
    struct key_digest *digests;
    size_t count;
    size_t capacity;
} key_ring;

// No error quotes a key.
bool keys_add(key_ring *ring, const char *key, brisk_error *error);
// One key a line, but for blank lines and those that start with '#'. It must have at least one.
bool keys_add_file(key_ring *ring, const char *path, brisk_error *error);
void keys_free(key_ring *ring);

// The time taken tells nothing of the ring's keys but their number. given may be NULL.
bool keys_have(const key_ring *ring, const char *given);
