// Structs that start with their size, shared with callers built against another brisk.h.
#pragma once

#include "base/error.h"

// Fills the caller's struct from ours. Fields that we do not know become zero.
void sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size);
// Copies the caller's struct over ours, whose newer fields keep their defaults. It fails if the
// caller set a field that we do not know. name is the struct's, as in "brisk_request".
bool sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
                brisk_error *error);
