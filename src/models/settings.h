// A model's settings, read alike from GGUF metadata and from a folder's JSON.
//
// The first failure is kept in *error, and getters still return a value inside their range, so a
// caller reads everything and checks once.
#pragma once

#include "store/store.h"

// One setting's name in each format; NULL where a format lacks it.
typedef struct setting {
    const char *gguf;
    const char *json;
} setting;

typedef struct model_settings {
    store *files;
    const char *prefix; // of GGUF keys, without the dot
    json_object *json;
    const char *json_file; // where that came from
    brisk_error *error;    // never NULL, and starts as BRISK_OK
    json_object *outer;    // a vision model's whole config.json, if json is a part of it
} model_settings;

// As a fallback, makes a missing setting a failure.
enum { SETTING_REQUIRED = INT32_MIN };

bool settings_are_gguf(const model_settings *source);
bool settings_ok(const model_settings *source);
// Records a BRISK_BAD_MODEL, unless something has failed already.
void settings_fail(const model_settings *source, const char *format, ...) PRINTF_LIKE(2, 3);

// The setting's GGUF value or JSON value. NULL if it is absent, null, or in the other format.
const meta_value *settings_meta(const model_settings *source, const char *key);
json_object *settings_json(const model_settings *source, const char *key);

// A fallback need not lie in the range.
double settings_number(const model_settings *source, setting name, double least, double most,
                       double fallback);
int settings_int(const model_settings *source, setting name, int least, int most, int fallback);
bool settings_flag(const model_settings *source, setting name, bool fallback);
const char *settings_text(const model_settings *source, setting name, const char *fallback);
// An item of a list, or the setting itself if it is a single number.
double settings_number_at(const model_settings *source, setting name, int index, double least,
                          double most, double fallback);
// The same settings, with the object under this key as their JSON.
model_settings settings_section(const model_settings *source, const char *key);
