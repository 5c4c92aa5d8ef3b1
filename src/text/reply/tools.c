// Checking and completing tools.
#include "text/reply/tools.h"

#include <json-c/linkhash.h>
#include <stdlib.h>

json_object *member_of(json_object *json, const char *key) {
    return json_object_is_type(json, json_type_object) ? json_object_object_get(json, key) : NULL;
}

size_t item_count(json_object *json) {
    return json_object_is_type(json, json_type_array) ? json_object_array_length(json) : 0;
}

size_t value_count(json_object *json) {
    size_t count = 1;
    for (size_t i = 0; i < item_count(json); i++)
        count += value_count(json_object_array_get_idx(json, i));
    if (json_object_is_type(json, json_type_object)) {
        json_object_iter member;
        json_object_object_foreachC(json, member) {
            count += value_count(member.val);
        }
    }
    return count;
}

bool put_member(json_object *json, const char *key, json_object *value) {
    if (json && value && json_object_object_add(json, key, value) == 0)
        return true;
    json_object_put(value);
    return false;
}

json_object *copy_members(json_object *json) {
    json_object *copy = json_object_new_object();
    if (!copy || !json)
        return copy;
    json_object_object_foreach(json, key, value) {
        if (json_object_object_add(copy, key, json_object_get(value)) != 0) {
            json_object_put(value);
            json_object_put(copy);
            return NULL;
        }
    }
    return copy;
}

// ---- Tools ----

// Other characters would end the name early in some syntax.
static bool is_writable(const char *name) {
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("\"\\<>[{", *at))
            return false;
    return *name && strlen(name) <= TOOL_NAME_MAX;
}

static bool check_function(json_object *function, size_t index, brisk_error *error) {
    json_object *name = member_of(function, "name");
    if (!json_object_is_type(name, json_type_string) || !is_writable(json_object_get_string(name)))
        return error_field(error, "tools",
                           "tool %zu needs a name of 1 to %d bytes, without \" \\ < > [ or {",
                           index, TOOL_NAME_MAX);
    json_object *parameters = member_of(function, "parameters");
    if (parameters && (!json_object_is_type(parameters, json_type_object) ||
                       !(schema_types(parameters, parameters) & TYPE_OBJECT)))
        return error_field(error, "tools",
                           "tool \"%s\": its parameters must be the JSON Schema of an object",
                           json_object_get_string(name));
    return true;
}

static json_object *complete_parameters(json_object *given) {
    json_object *whole = copy_members(given);
    bool done = (schema_types(given, given) == TYPE_OBJECT ||
                 put_member(whole, "type", json_object_new_string("object"))) &&
                (given || put_member(whole, "properties", json_object_new_object()));
    if (done)
        return whole;
    json_object_put(whole);
    return NULL;
}

// `strict` is left out: it is no concern of the model's, and changing it then keeps the cache.
static bool fill_entry(json_object *entry, json_object *given, tool *out) {
    if (!put_member(entry, "type", json_object_new_string("function")) ||
        !put_member(entry, "function", copy_members(given)))
        return false;
    json_object *function = member_of(entry, "function");
    json_object_object_del(function, "strict");
    if (!member_of(given, "description") &&
        !put_member(function, "description", json_object_new_string("")))
        return false;
    json_object *parameters = member_of(given, "parameters");
    if (!put_member(function, "parameters", complete_parameters(parameters)))
        return false;
    *out = (tool){
        .name = json_object_get_string(member_of(function, "name")),
        .parameters = member_of(function, "parameters"),
        .strict = json_object_get_boolean(member_of(given, "strict")),
        .takes_nothing = !parameters || json_object_object_length(parameters) == 0,
    };
    return true;
}

static bool add_tool(tool_list *self, json_object *function) {
    json_object *entry = json_object_new_object();
    if (!entry || json_object_array_add(self->shown, entry) != 0) {
        json_object_put(entry);
        return false;
    }
    return fill_entry(entry, function, &self->items[self->count++]);
}

bool tool_list_read(json_object *given, tool_list *out, brisk_error *error) {
    *out = (tool_list){0};
    if (given && !json_object_is_type(given, json_type_array))
        return error_field(error, "tools", "tools must be an array");
    size_t count = item_count(given);
    if (count == 0)
        return true;
    out->shown = json_object_new_array();
    out->items = calloc(count, sizeof *out->items);
    if (!out->shown || !out->items)
        return error_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        json_object *function = member_of(json_object_array_get_idx(given, i), "function");
        if (!check_function(function, i, error))
            return false;
        if (!add_tool(out, function))
            return error_no_memory(error);
    }
    return true;
}

void tool_list_free(tool_list *self) {
    json_object_put(self->shown);
    free(self->items);
}

const tool *tool_list_find(const tool_list *self, const char *name) {
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->items[i].name, name) == 0)
            return &self->items[i];
    return NULL;
}

json_object *tool_parameter(const tool *called, const char *name) {
    json_object *whole = schema_resolve(called->parameters, called->parameters);
    json_object *declared = member_of(member_of(whole, "properties"), name);
    return declared ? declared : member_of(whole, "additionalProperties");
}
