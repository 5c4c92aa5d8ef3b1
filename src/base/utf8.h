// Reading and writing UTF-8.
#pragma once

#include "base/util.h"

enum { UTF8_INVALID = -1, UTF8_INCOMPLETE = -2 };

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"

// Reads one character from text (length > 0) and returns the bytes that it takes. For bad input,
// *code is UTF8_INVALID, or UTF8_INCOMPLETE if more bytes could mend it, and the result is the
// length of the bytes that one U+FFFD stands for.
size_t utf8_decode(const char *text, size_t length, int32_t *code);
size_t utf8_encode(int32_t code, char out[4]);
// The length of the longest prefix that is whole, valid UTF-8.
size_t utf8_valid_length(const char *text, size_t length);
// Replaces line breaks with spaces, and other control characters and bad bytes with '?'.
void utf8_make_printable(char *text);
