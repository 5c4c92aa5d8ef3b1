#include "models/settings.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

typedef struct full_key {
    char text[128];
} full_key;

bool settings_are_gguf(const model_settings *source) {
    return store_format_of(source->files) == STORE_GGUF;
}

bool settings_ok(const model_settings *source) {
    return source->error->status == BRISK_OK;
}

void settings_fail(const model_settings *source, const char *format, ...) {
    if (!settings_ok(source))
        return;
    char message[sizeof source->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_set(source->error, BRISK_BAD_MODEL, "%s", message);
}

static full_key gguf_key(const model_settings *source, const char *key) {
    full_key full;
    snprintf(full.text, sizeof full.text, "%s.%s", source->prefix, key);
    return full;
}

const meta_value *settings_meta(const model_settings *source, const char *key) {
    if (!key || !settings_are_gguf(source))
        return NULL;
    full_key full = gguf_key(source, key);
    return store_meta(source->files, full.text);
}

json_object *settings_json(const model_settings *source, const char *key) {
    return key ? json_object_object_get(source->json, key) : NULL;
}

static void reject(const model_settings *source, setting name, const char *problem) {
    if (settings_are_gguf(source))
        settings_fail(source, "%s.%s %s; download or convert the model again", source->prefix,
                      name.gguf, problem);
    else
        settings_fail(source, "\"%s\" in %s %s; correct it or download the model again", name.json,
                      source->json_file, problem);
}

enum { NO_INDEX = -1 };

// Returns whether the setting is there. One of another kind reads as NaN.
static bool find_number(const model_settings *source, setting name, int index, double *value) {
    const meta_value *meta = settings_meta(source, name.gguf);
    json_object *json = settings_json(source, name.json), *item = json;
    if (index != NO_INDEX && json_object_is_type(json, json_type_array))
        item = json_object_array_get_idx(json, index);
    bool indexed = meta && meta->is_array && index != NO_INDEX;
    if (json_object_is_type(item, json_type_int) || json_object_is_type(item, json_type_double))
        *value = json_object_get_double(item);
    else if (!meta || (meta->count != 1 && !indexed) ||
             !meta_float_at(meta, indexed ? index : 0, value))
        *value = NAN;
    return meta || json;
}

static double read_number(const model_settings *source, setting name, int index, double least,
                          double most, double fallback, bool whole) {
    double value;
    if (!find_number(source, name, index, &value)) {
        if (fallback != SETTING_REQUIRED)
            return fallback;
        reject(source, name, "is missing");
        return least;
    }
    if (value >= least && value <= most && (!whole || value == floor(value)))
        return value;
    char problem[96];
    snprintf(problem, sizeof problem, "must be a %s from %.10g to %.10g",
             index != NO_INDEX ? "full list of numbers"
             : whole           ? "whole number"
                               : "number",
             least, most);
    reject(source, name, problem);
    return least;
}

double settings_number(const model_settings *source, setting name, double least, double most,
                       double fallback) {
    return read_number(source, name, NO_INDEX, least, most, fallback, false);
}

int settings_int(const model_settings *source, setting name, int least, int most, int fallback) {
    return (int)read_number(source, name, NO_INDEX, least, most, fallback, true);
}

bool settings_flag(const model_settings *source, setting name, bool fallback) {
    const meta_value *meta = settings_meta(source, name.gguf);
    json_object *json = settings_json(source, name.json);
    int64_t value;
    if (meta && meta_int_at(meta, 0, &value))
        return value != 0;
    if (json_object_is_type(json, json_type_boolean))
        return json_object_get_boolean(json);
    if (meta || json)
        reject(source, name, "must be true or false");
    return fallback;
}

const char *settings_text(const model_settings *source, setting name, const char *fallback) {
    const meta_value *meta = settings_meta(source, name.gguf);
    json_object *json = settings_json(source, name.json);
    const char *text = meta ? store_string(source->files, meta->key) : NULL;
    if (json_object_is_type(json, json_type_string))
        text = json_object_get_string(json);
    if (!text && (meta || json))
        reject(source, name, "must be a string");
    return text ? text : fallback;
}

double settings_number_at(const model_settings *source, setting name, int index, double least,
                          double most, double fallback) {
    return read_number(source, name, index, least, most, fallback, false);
}

model_settings settings_section(const model_settings *source, const char *key) {
    model_settings section = *source;
    section.json = settings_json(source, key);
    return section;
}
