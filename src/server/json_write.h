// Writing JSON values straight into a buffer, since a reply is built once for every token.
#pragma once

#include <json-c/json_object.h>

#include "base/buffer.h"

// Bytes that are not UTF-8 become U+FFFD.
void json_write_string(buffer *out, const char *text, size_t length);
// The same without the quotes, for a string that is written in pieces.
void json_write_escaped(buffer *out, const char *text, size_t length);
// A terminated string, or null for NULL.
void json_write_text(buffer *out, const char *text);
// On one line, and as strict JSON: NaN and Infinity are null. Numbers keep the text that they had.
void json_write_value(buffer *out, json_object *value);
// An array of numbers.
void json_write_bytes(buffer *out, const char *bytes, size_t length);
const char *json_bool_text(bool value);
// A comma, unless an array or object has just been opened.
void json_write_separator(buffer *out);
