// The one file format of the disk cache: a header and a body, under a key that says what the body
// is. docs/disk-cache.md has the layout.
#pragma once

#include "base/file_private.h"

enum { RECORD_HEADER_SIZE = 64 };

typedef struct disk_key {
    uint8_t bytes[32];
} disk_key;

// A key that follows from another and some bytes. It is a SHA-256, since clients choose tokens.
disk_key disk_key_after(const disk_key *before, const void *bytes, size_t size);

bool record_write(const private_file *file, const disk_key *key, const void *body, size_t size,
                  brisk_error *error);
// False unless the file is an undamaged record of this version, key and size.
bool record_read(const private_file *file, const disk_key *key, void *body, size_t size);
