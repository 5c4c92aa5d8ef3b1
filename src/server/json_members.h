// Writing a JSON report a member at a time. Each call adds the comma before it, if one is due.
#pragma once

#include "server/json_write.h"

// key needs no escaping. The value must follow.
void json_write_key(buffer *out, const char *key);
// bracket is '{', '[' or '"'; the caller closes it.
void json_open_member(buffer *out, const char *key, char bracket);
// An object in an array.
void json_open_item(buffer *out);
// Empty text is null.
void json_text_member(buffer *out, const char *key, const char *text);
// value is finite.
void json_number_member(buffer *out, const char *key, double value);
void json_bool_member(buffer *out, const char *key, bool value);
