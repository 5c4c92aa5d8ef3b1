// Growing byte strings and arrays. A zeroed one is empty.
#pragma once

#include "base/util.h"

// A failed allocation sets `failed` and makes later appends do nothing, so one check at the end
// is enough. data is terminated once anything has been appended, and NULL before.
typedef struct buffer {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
} buffer;

// Makes room for `extra` more bytes and a terminator.
bool buffer_reserve(buffer *out, size_t extra);
void buffer_append(buffer *out, const void *bytes, size_t length);
void buffer_append_text(buffer *out, const char *text);
void buffer_append_char(buffer *out, char byte);
void buffer_printf(buffer *out, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_truncate(buffer *out, size_t length);
void buffer_free(buffer *out);

// Grows the array that *items points to until it holds `wanted` items. On failure it is unchanged.
bool array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
#define ARRAY_RESERVE(items, capacity, wanted)                                                     \
    ((size_t)(wanted) <= (capacity) || array_grow(&(items), &(capacity), wanted, sizeof *(items)))
