// Parsing bodies, and checking their fields.
#include "server/json_read.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/encoding.h"
#include "base/json_parse.h"
#include "server/json_write.h"

// ---- Bodies ----

bool json_tally_add(json_tally *tally, const char *text, size_t length, brisk_error *error) {
    bool in_string = false;
    for (size_t i = 0; i < length; i++) {
        if (in_string) {
            in_string = text[i] != '"';
            i += text[i] == '\\';
        } else {
            in_string = text[i] == '"';
            tally->values += text[i] == ',' || text[i] == '[' || text[i] == '{';
            tally->objects += text[i] == '{';
        }
    }
    if (tally->objects > MAX_JSON_OBJECTS)
        return error_field(error, "", "over the limit of %d JSON objects", MAX_JSON_OBJECTS);
    return tally->values <= MAX_JSON_VALUES ||
           error_field(error, "", "over the limit of %d JSON values", MAX_JSON_VALUES);
}

static bool prepare_text(buffer *body, brisk_error *error) {
    if (body->failed)
        return error_no_memory(error);
    if (body->length == 0)
        return error_field(error, "", "the request has no body; send a JSON object");
    return (encoding_to_utf8(body, error) && encoding_check_utf8(body, error) &&
            json_tally_add(&(json_tally){0}, body->data, body->length, error)) ||
           error_prefix(error, "the request body");
}

json_object *json_parse_body(buffer *body, brisk_error *error) {
    if (!prepare_text(body, error))
        return NULL;
    json_rules rules = {.max_depth = MAX_JSON_DEPTH, .lenient = true};
    json_object *root;
    brisk_error problem;
    if (!json_parse(body->data, body->length, rules, &root, &problem)) {
        if (problem.status == BRISK_OUT_OF_MEMORY)
            error_no_memory(error);
        else
            error_field(error, "", "the body is not valid JSON: %s", problem.message);
    } else if (json_object_is_type(root, json_type_object)) {
        return root;
    } else {
        error_field(error, "", "the body must be a JSON object");
    }
    json_object_put(root);
    return NULL;
}

bool json_put(json_object *object, const char *key, json_object *value) {
    if (value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

bool json_append(json_object *array, json_object *value) {
    if (value && json_object_array_add(array, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

// ---- Fields ----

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

bool field_json(const field *at, buffer *out) {
    json_write_value(out, at->value);
    return !out->failed || error_no_memory(at->error);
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
