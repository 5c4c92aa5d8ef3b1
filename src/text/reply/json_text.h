// JSON as text: checking it a byte at a time, and escaping strings.
#pragma once

#include "base/buffer.h"

enum { JSON_SCAN_MAX_DEPTH = 120 }; // under what a chat's history can parse

// A zeroed one stands before a value.
typedef struct json_scan {
    int state;
    int depth; // of the objects and arrays that are open
    bool in_key;
    int digits_left;       // of a \u escape
    const char *word_left; // of true, false or null
    char closers[JSON_SCAN_MAX_DEPTH];
} json_scan;

// False, now and from then on, if no JSON goes on with this byte.
bool json_scan_take(json_scan *self, char byte);
bool json_scan_in_string(const json_scan *self);
bool json_scan_wants_key(const json_scan *self);
// A number is whole only once something has followed it.
bool json_scan_is_whole(const json_scan *self);

// Templates print True, False and None, so that is how models learnt them. Other text stays.
void json_respell_python(const char **text, size_t *length);
// Appends what stands between a string's quotes.
void json_append_escaped(buffer *out, const char *text, size_t length);
