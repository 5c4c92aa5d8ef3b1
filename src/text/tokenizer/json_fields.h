// Reading tokenizer.json's values. A value that is absent, or of another type, reads as empty.
#pragma once

#include "store/store.h"

static inline json_object *field(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static inline text_view view_of(json_object *value) {
    if (!json_object_is_type(value, json_type_string))
        return (text_view){"", 0};
    return (text_view){json_object_get_string(value), (size_t)json_object_get_string_len(value)};
}

static inline const char *text_field(json_object *object, const char *key) {
    return view_of(field(object, key)).data;
}

static inline bool field_is(json_object *object, const char *key, const char *text) {
    return strcmp(text_field(object, key), text) == 0;
}

static inline bool flag_field(json_object *object, const char *key, bool otherwise) {
    json_object *value = field(object, key);
    return json_object_is_type(value, json_type_boolean) ? json_object_get_boolean(value)
                                                         : otherwise;
}

static inline size_t item_count(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

static inline json_object *item_at(json_object *array, size_t index) {
    return index < item_count(array) ? json_object_array_get_idx(array, index) : NULL;
}

// -1 unless the value is a whole number below limit.
static inline int32_t id_of(json_object *value, int32_t limit) {
    int64_t id = json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : -1;
    return id >= 0 && id < limit ? (int32_t)id : -1;
}

// The first files did not name their model's type.
static inline bool is_wordpiece(json_object *model) {
    return field_is(model, "type", "WordPiece") ||
           (!field(model, "type") && field(model, "max_input_chars_per_word"));
}

static inline bool refuse_component(brisk_error *error, const char *kind, json_object *component) {
    return error_set(error, BRISK_BAD_MODEL,
                     "the %s \"%.64s\" is not supported as this file uses it; try a GGUF file of "
                     "the model",
                     kind, text_field(component, "type"));
}
