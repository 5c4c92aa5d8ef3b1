#include "cli/option_adapters.h"

#include <json-c/json_tokener.h>
#include <stdlib.h>

#include "models/adapters.h"

bool looks_like_scale(const char *argument) {
    return looks_like_fraction(argument + (*argument == '-'));
}

bool looks_like_named_adapter(const char *argument) {
    return *argument == '{' || (*argument != '-' && strchr(argument, '='));
}

static const char *keep_part(option_parser *parser, const char *text, size_t length,
                             brisk_error *error) {
    char *part = strndup(text, length);
    const char *kept = part ? option_parser_keep(parser, part, error) : NULL;
    if (!part)
        error_no_memory(error);
    free(part);
    return kept;
}

// A path of NULL is a failure that has been reported.
static bool add(option_parser *parser, brisk_adapter added, brisk_error *error) {
    settings *out = parser->out;
    if (!out->adapters && !(out->adapters = calloc(MAX_ADAPTERS, sizeof *out->adapters)))
        return error_no_memory(error);
    if (out->engine.adapter_count == MAX_ADAPTERS)
        return error_field(error, "--lora", "at most %d adapters can be loaded", MAX_ADAPTERS);
    out->adapters[out->engine.adapter_count++] = added;
    out->engine.adapters = out->adapters;
    return added.path != NULL;
}

// PATH:SCALE, or just the path if it has no scale of its own to give.
static bool add_unnamed(option_parser *parser, const char *text, bool is_scaled,
                        brisk_error *error) {
    if (!text || !is_scaled)
        return add(parser, (brisk_adapter){.path = text, .scale = 1}, error);
    const char *colon = strrchr(text, ':');
    if (!colon || !looks_like_scale(colon + 1))
        return error_field(error, "--lora-scaled", "--lora-scaled takes ADAPTER:SCALE, not '%s'",
                           text);
    const char *path = keep_part(parser, text, (size_t)(colon - text), error);
    return add(parser, (brisk_adapter){.path = path, .scale = strtof(colon + 1, NULL)}, error);
}

// Commas part several, unless they are in a file's name.
static bool add_several(option_parser *parser, const char *text, bool are_scaled,
                        brisk_error *error) {
    for (size_t length;; text += length + 1) {
        length = path_kind_of(text) == PATH_ABSENT ? strcspn(text, ",") : strlen(text);
        if (!add_unnamed(parser, keep_part(parser, text, length, error), are_scaled, error))
            return false;
        if (!text[length])
            return true;
    }
}

// llama-server used to take the scale as a second argument.
static bool add_scaled(option_parser *parser, const text_list *given, brisk_error *error) {
    bool added = true;
    for (int i = 0; added && i < given->count; i++) {
        const char *text = given->items[i];
        if (i + 1 < given->count && looks_like_scale(given->items[i + 1]))
            added =
                add(parser, (brisk_adapter){.path = text, .scale = strtof(given->items[++i], NULL)},
                    error);
        else
            added = add_several(parser, text, true, error);
    }
    return added;
}

// NAME=PATH, or {"name": ..., "path": ...}.
static bool add_named(option_parser *parser, const char *text, brisk_error *error) {
    json_object *object = *text == '{' ? json_tokener_parse(text) : NULL;
    const char *name = json_object_get_string(json_object_object_get(object, "name"));
    const char *path = json_object_get_string(json_object_object_get(object, "path"));
    size_t length = name ? strlen(name) : strcspn(text, "=");
    if (*text != '{' && text[length]) {
        name = text;
        path = text + length + 1;
    }
    brisk_adapter added = {.scale = 1};
    if (!name || !path)
        error_field(error, "--lora-modules", "--lora-modules takes NAME=ADAPTER, not '%s'", text);
    else if ((added.name = keep_part(parser, name, length, error)))
        added.path = option_parser_keep(parser, path, error);
    json_object_put(object);
    return add(parser, added, error);
}

bool options_gather_adapters(option_parser *parser, brisk_error *error) {
    const settings *given = parser->out;
    bool added = true;
    for (int i = 0; added && i < given->lora_paths.count; i++)
        added = add_several(parser, given->lora_paths.items[i], false, error);
    added = added && add_scaled(parser, &given->scaled_loras, error);
    for (int i = 0; added && i < given->named_loras.count; i++)
        added = add_named(parser, given->named_loras.items[i], error);
    return added;
}
