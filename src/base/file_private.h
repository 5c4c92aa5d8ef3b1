// Files and folders that only their owner can read. Links to them are not followed.
#pragma once

#include "base/file.h"

// Creates the folder and those above it, or checks that it is this user's own and writable and
// closes it to others.
bool private_folder_make(const char *path, brisk_error *error);

typedef struct private_file {
    const char *path; // the caller's
    int descriptor;
} private_file;

// Without `writable` the file must exist; with it, it is created if need be.
bool private_file_open(private_file *out, const char *path, bool writable, brisk_error *error);
void private_file_close(private_file *file);
// Waits up to that long for other processes to let go. The lock lasts until the file is closed.
bool private_file_lock(const private_file *file, double seconds, brisk_error *error);
// False unless the file has all these bytes.
bool private_file_read(const private_file *file, uint64_t offset, void *bytes, size_t size);
bool private_file_write(const private_file *file, uint64_t offset, const void *bytes, size_t size,
                        brisk_error *error);
