#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
    if (wanted > SIZE_MAX / 2 / item_size)
        return false;
    size_t grown = MAX(MAX(wanted, *capacity * 2), 8);
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = realloc(memory, grown * item_size);
    if (!memory)
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return true;
}

bool buffer_reserve(buffer *out, size_t extra) {
    if (out->failed || extra > SIZE_MAX / 2 ||
        !ARRAY_RESERVE(out->data, out->capacity, out->length + extra + 1)) {
        out->failed = true;
        return false;
    }
    out->data[out->length] = '\0';
    return true;
}

void buffer_append(buffer *out, const void *bytes, size_t length) {
    if (!buffer_reserve(out, length) || length == 0)
        return;
    memcpy(out->data + out->length, bytes, length);
    out->length += length;
    out->data[out->length] = '\0';
}

void buffer_append_text(buffer *out, const char *text) {
    buffer_append(out, text, strlen(text));
}

void buffer_append_char(buffer *out, char byte) {
    buffer_append(out, &byte, 1);
}

void buffer_printf(buffer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    out->failed |= length < 0;
    if (!buffer_reserve(out, (size_t)length))
        return;
    va_start(arguments, format);
    vsnprintf(out->data + out->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    out->length += (size_t)length;
}

void buffer_truncate(buffer *out, size_t length) {
    if (length >= out->length)
        return;
    out->length = length;
    out->data[length] = '\0';
}

void buffer_free(buffer *out) {
    free(out->data);
    *out = (buffer){0};
}
