// Reading a request's JSON by type, with errors that name the field by its path.
#pragma once

#include <json-c/json_object.h>

#include "base/buffer.h"
#include "base/error.h"

// A value takes some 60 bytes in memory, and an object 800, however short its text.
enum { MAX_JSON_DEPTH = 64, MAX_JSON_VALUES = 1 << 20, MAX_JSON_OBJECTS = 1 << 17 };

typedef struct json_tally {
    size_t values; // inside arrays and objects, where an empty one has one
    size_t objects;
} json_tally;

// Counts what parsing the text would make, and fails if that takes the tally past the limits.
bool json_tally_add(json_tally *tally, const char *text, size_t length, brisk_error *error);

// Returns an object, which the caller releases with json_object_put.
json_object *json_parse_body(buffer *body, brisk_error *error);

// These take over the value, and fail if it is NULL, as it is when there was no memory to make it.
bool json_put(json_object *object, const char *key, json_object *value);
bool json_append(json_object *array, json_object *value);

// A value and its place in the request. It borrows its parent, so its path is only spelled out for
// an error. The root needs just value and error.
typedef struct field {
    json_object *value; // NULL if absent or null, which mean the same
    brisk_error *error;
    const struct field *parent;
    const char *key; // NULL for an array's item
    size_t index;
} field;

field field_member(const field *object, const char *key);
field field_item(const field *array, size_t index);
// 0 for anything but an array.
size_t field_count(const field *array);
// In bytes; 0 for anything but a string.
size_t field_length(const field *string);
bool field_is(const field *at, json_type type);
bool field_equals(const field *at, const char *text);
// Appends the value as JSON text.
bool field_json(const field *at, buffer *out);

// These return false. The message follows the field's path.
bool field_fail(const field *at, const char *format, ...) PRINTF_LIKE(2, 3);
// Names this field in an invalid-argument error that the engine gave for it.
bool field_blame(const field *at);

bool field_require(const field *at);
// Passes an absent field.
bool field_expect(const field *at, json_type type);

// Each leaves *out alone if the field is absent.
bool field_bool(field at, bool *out);
bool field_int(field at, int32_t min, int32_t max, int32_t *out);
bool field_float(field at, double min, double max, float *out);
// For names and the like: refuses a NUL inside.
bool field_string(field at, const char **out);

// A token id of the model's, which must be there.
bool field_token(const field *at, const brisk_engine *engine, int32_t *out);
