// Reading a request's JSON by type, with errors that name the field by its path.
#pragma once

#include <json-c/json_object.h>

#include "base/buffer.h"
#include "base/error.h"

// Returns an object, which the caller releases with json_object_put.
json_object *json_parse_body(buffer *body, brisk_error *error);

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
// The value as JSON text, which the value owns; NULL after an error.
const char *field_json(const field *at);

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
