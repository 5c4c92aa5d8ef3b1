// Writing files, links and folders, and locking against other processes.
#pragma once

#include "base/file.h"

// A zeroed one is closed.
typedef struct output_file {
    char *path;
    int descriptor;
    uint64_t size;
    bool temporary;
} output_file;

// Creates the file, or opens it to add to its end.
bool output_open(output_file *out, const char *path, brisk_error *error);
// A new file beside destination, which is removed if it is closed without output_commit.
bool output_open_temporary(output_file *out, const char *destination, brisk_error *error);
bool output_write(output_file *out, const void *bytes, size_t size, brisk_error *error);
bool output_empty(output_file *out, brisk_error *error);
// Puts the bytes on the disk, and then gives them their final name in one step.
bool output_commit(output_file *out, const char *destination, brisk_error *error);
void output_close(output_file *out);

// Takes an advisory lock that lasts until the file is closed. False while another holds it.
bool output_try_lock(const output_file *file);

// These two create the folders above path, and replace it in one step.
bool file_replace(const char *path, const void *bytes, size_t size, brisk_error *error);
bool link_replace(const char *path, const char *target, brisk_error *error);
bool folder_create_above(const char *path, brisk_error *error);
// The same with folders that only their owner can enter.
bool folder_create_above_privately(const char *path, brisk_error *error);
// On the disk that holds path; UINT64_MAX if that is not known.
uint64_t disk_free_bytes(const char *path);
