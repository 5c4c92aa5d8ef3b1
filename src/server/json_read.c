// Parsing bodies with json-c, and checking their fields.
#include "server/json_read.h"

#include <json-c/json_tokener.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/encoding.h"

enum { MAX_DEPTH = 64, MAX_VALUES = 1 << 20 };

static bool prepare_text(buffer *body, brisk_error *error) {
    if (body->failed)
        return error_no_memory(error);
    if (body->length == 0)
        return error_field(error, "", "the request has no body; send a JSON object");
    if (!encoding_to_utf8(body, error) || !encoding_check_utf8(body, error))
        return error_prefix(error, "the request body");
    // A value of two bytes can take hundreds in memory. Counting inside strings too overestimates.
    size_t values = 0;
    for (size_t i = 0; i < body->length; i++)
        values += body->data[i] == ',' || body->data[i] == '{' || body->data[i] == '[';
    return values <= MAX_VALUES ||
           error_field(error, "", "the body has over %d commas and opening brackets", MAX_VALUES);
}

json_object *json_parse_body(buffer *body, brisk_error *error) {
    if (!prepare_text(body, error))
        return NULL;
    json_tokener *parser = json_tokener_new_ex(MAX_DEPTH);
    if (!parser) {
        error_no_memory(error);
        return NULL;
    }
    // The terminator tells the parser that nothing more will come.
    json_object *root = json_tokener_parse_ex(parser, body->data, (int)body->length + 1);
    enum json_tokener_error cause = json_tokener_get_error(parser);
    size_t end = MIN(json_tokener_get_parse_end(parser), body->length);
    json_tokener_free(parser);

    if (cause != json_tokener_success)
        error_field(error, "", "the body is not valid JSON: %s at byte %zu",
                    json_tokener_error_desc(cause), end);
    else if (end + strspn(body->data + end, " \t\r\n") < body->length)
        error_field(error, "", "the body is not valid JSON: more text follows byte %zu", end);
    else if (!json_object_is_type(root, json_type_object))
        error_field(error, "", "the body must be a JSON object");
    else
        return root;
    json_object_put(root);
    return NULL;
}

field field_member(const field *object, const char *key) {
    field member = {.error = object->error, .parent = object, .key = key};
    json_object_object_get_ex(object->value, key, &member.value);
    return member;
}

field field_item(const field *array, size_t index) {
    json_object *value =
        index < field_count(array) ? json_object_array_get_idx(array->value, index) : NULL;
    return (field){.value = value, .error = array->error, .parent = array, .index = index};
}

size_t field_count(const field *array) {
    return field_is(array, json_type_array) ? json_object_array_length(array->value) : 0;
}

size_t field_length(const field *string) {
    return (size_t)json_object_get_string_len(string->value);
}

bool field_is(const field *at, json_type type) {
    return json_object_is_type(at->value, type);
}

bool field_equals(const field *at, const char *text) {
    return field_is(at, json_type_string) && strcmp(json_object_get_string(at->value), text) == 0;
}

const char *field_json(const field *at) {
    const char *text = json_object_to_json_string_ext(at->value, JSON_C_TO_STRING_NOSLASHESCAPE);
    if (!text)
        error_no_memory(at->error);
    return text;
}

// Appends to out.
static void spell_path(const field *at, char *out, size_t size) {
    if (!at->parent)
        return;
    spell_path(at->parent, out, size);
    size_t length = strlen(out);
    if (at->key)
        snprintf(out + length, size - length, length ? ".%s" : "%s", at->key);
    else
        snprintf(out + length, size - length, "[%zu]", at->index);
}

bool field_fail(const field *at, const char *format, ...) {
    char path[sizeof at->error->field] = "";
    spell_path(at, path, sizeof path);
    char problem[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    return error_field(at->error, path, "'%s' %s", path, problem);
}

bool field_blame(const field *at) {
    if (at->error->status == BRISK_INVALID_ARGUMENT)
        field_fail(at, "is not valid: %s", at->error->message);
    return false;
}

bool field_require(const field *at) {
    return at->value || field_fail(at, "is required");
}

bool field_expect(const field *at, json_type type) {
    static const char *const names[] = {
        [json_type_null] = "null",       [json_type_boolean] = "a boolean",
        [json_type_double] = "a number", [json_type_int] = "an integer",
        [json_type_array] = "an array",  [json_type_object] = "an object",
        [json_type_string] = "a string",
    };
    return !at->value || field_is(at, type) ||
           field_fail(at, "must be %s, not %s", names[type],
                      names[json_object_get_type(at->value)]);
}

bool field_bool(field at, bool *out) {
    if (!field_expect(&at, json_type_boolean))
        return false;
    if (at.value)
        *out = json_object_get_boolean(at.value);
    return true;
}

// NaN, which is in no range, for what is not a number.
static double number_of(const field *at) {
    bool is_number = field_is(at, json_type_int) || field_is(at, json_type_double);
    return is_number ? json_object_get_double(at->value) : NAN;
}

bool field_int(field at, int32_t min, int32_t max, int32_t *out) {
    if (!at.value)
        return true;
    double value = number_of(&at);
    if (!(value >= min && value <= max && value == floor(value)))
        return field_fail(&at, "must be an integer from %d to %d", min, max);
    *out = (int32_t)value;
    return true;
}

bool field_float(field at, double min, double max, float *out) {
    if (!at.value)
        return true;
    double value = number_of(&at);
    if (!(value >= min && value <= max))
        return field_fail(&at, "must be a number from %g to %g", min, max);
    *out = (float)value;
    return true;
}

bool field_string(field at, const char **out) {
    if (!field_expect(&at, json_type_string))
        return false;
    if (!at.value)
        return true;
    *out = json_object_get_string(at.value);
    return strlen(*out) == field_length(&at) || field_fail(&at, "must not contain a NUL character");
}

bool field_token(const field *at, const brisk_engine *engine, int32_t *out) {
    return field_require(at) &&
           field_int(*at, 0, brisk_engine_info(engine)->vocabulary_size - 1, out);
}
