// Reading the JSON that requests carry into json-c's values. json-c's own reader crashes, or drops
// text in silence, when an allocation fails, and it cannot stop at a number of values.
#pragma once

#include <json-c/json_object.h>

#include "base/error.h"

typedef struct json_rules {
    int max_depth;
    size_t max_values; // 0 for no limit
    // Also takes trailing commas, control characters in strings, NaN and Infinity.
    bool lenient;
} json_rules;

// Reads one value; JSON's null is NULL. Fails with BRISK_OUT_OF_MEMORY, or BRISK_INVALID_ARGUMENT
// and a message such as "a comma is missing at byte 7". Strings are not checked for UTF-8.
bool json_parse(const char *text, size_t length, json_rules rules, json_object **out,
                brisk_error *error);
// For an object or array that is part of the program. NULL if memory ran out.
json_object *json_parse_constant(const char *text);

// The value as JSON, in memory that it owns. flags are json-c's. NULL if memory ran out.
const char *json_text(json_object *value, int flags, size_t *length);
