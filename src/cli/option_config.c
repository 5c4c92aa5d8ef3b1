// Options from llama-cpp-python's config file: an object of them, with more in a list of models.
#include <json-c/json_object_iterator.h>
#include <json-c/json_tokener.h>
#include <stdlib.h>

#include "cli/option_parser.h"

static int line_at(const char *text, size_t offset) {
    int line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    return line;
}

static json_object *parse(const char *text, size_t length, brisk_error *error) {
    json_tokener *reader = json_tokener_new();
    if (!reader) {
        error_no_memory(error);
        return NULL;
    }
    json_object *root = json_tokener_parse_ex(reader, text, (int)MIN(length + 1, INT32_MAX));
    enum json_tokener_error cause = json_tokener_get_error(reader);
    size_t end = MIN(json_tokener_get_parse_end(reader), length);
    json_tokener_free(reader);
    if (cause != json_tokener_success || end < length)
        error_field(error, "", "not valid JSON: %s on line %d",
                    cause == json_tokener_success ? "more text" : json_tokener_error_desc(cause),
                    line_at(text, end));
    else if (!json_object_is_type(root, json_type_object))
        error_field(error, "", "it must hold a JSON object");
    else
        return root;
    json_object_put(root);
    return NULL;
}

// Files that a program wrote spell out every setting, the empty ones too.
static bool is_empty(json_object *value) {
    if (json_object_is_type(value, json_type_array))
        return json_object_array_length(value) == 0;
    if (json_object_is_type(value, json_type_object))
        return json_object_object_length(value) == 0;
    return !*json_object_get_string(value);
}

static bool take_value(option_parser *parser, const option *entry, const char *key,
                       json_object *value, brisk_error *error) {
    bool nested =
        json_object_is_type(value, json_type_array) || json_object_is_type(value, json_type_object);
    if (!value || (nested && entry->kind != IGNORED && entry->kind != REFUSED))
        return error_field(error, key, "%s takes a text, a number, true or false", key);
    const char *spelled = json_object_get_string(value);
    char number[32]; // some programs write every number with a point
    if (json_object_is_type(value, json_type_double) && entry->kind != TEXT) {
        snprintf(number, sizeof number, "%.16g", json_object_get_double(value));
        spelled = number;
    }
    const char *text = option_parser_keep(parser, spelled, error);
    return text && option_parser_take(parser, entry, key, text, error);
}

static bool read_member(option_parser *parser, const char *key, json_object *value,
                        brisk_error *error) {
    char flag[MAX_OPTION_NAME];
    snprintf(flag, sizeof flag, "--%s", key);
    const option *entry = option_parser_find(parser, flag, error);
    if (!entry)
        return false;
    if (!value || (is_empty(value) && !entry->guards) || option_parser_has(parser, entry))
        return true;
    bool takes_list = entry->kind == TEXTS || entry->kind == NAMES;
    if (!takes_list || !json_object_is_type(value, json_type_array) || is_empty(value))
        return take_value(parser, entry, key, value, error);
    for (size_t i = 0; i < json_object_array_length(value); i++)
        if (!take_value(parser, entry, key, json_object_array_get_idx(value, i), error))
            return false;
    return true;
}

static bool read_members(option_parser *parser, json_object *object, brisk_error *error) {
    struct json_object_iterator end = json_object_iter_end(object);
    for (struct json_object_iterator at = json_object_iter_begin(object);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        const char *key = json_object_iter_peek_name(&at);
        if (strcmp(key, "models") != 0 &&
            !read_member(parser, key, json_object_iter_peek_value(&at), error))
            return false;
    }
    return true;
}

static bool read_models(option_parser *parser, json_object *models, brisk_error *error) {
    bool is_list = json_object_is_type(models, json_type_array);
    size_t count = is_list ? json_object_array_length(models) : 0;
    if (!models || (is_list && count == 0))
        return true;
    if (count > 1)
        return error_field(error, "models",
                           "it lists %zu models, but a server has one; start one for each", count);
    json_object *only = is_list ? json_object_array_get_idx(models, 0) : NULL;
    if (!json_object_is_type(only, json_type_object))
        return error_field(error, "models", "models must be a list with one object in it");
    return read_members(parser, only, error);
}

bool options_read_config(option_parser *parser, brisk_error *error) {
    const char *path = parser->out->config_file;
    if (!path)
        return true;
    if (path_has_suffix(path, ".yaml") || path_has_suffix(path, ".yml"))
        return error_field(error, "", "%s: YAML is not read; write the same keys as JSON", path);
    size_t length;
    char *text = file_read_text(path, &length, error);
    if (!text)
        return false;
    json_object *root = parse(text, length, error);
    bool read = root && read_models(parser, json_object_object_get(root, "models"), error) &&
                read_members(parser, root, error);
    json_object_put(root);
    free(text);
    return read || error_prefix(error, "%s", path);
}
