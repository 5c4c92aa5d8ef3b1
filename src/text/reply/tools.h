// A request's tools, and what their schemas say of types.
#pragma once

#include <json-c/json_object.h>

#include "base/error.h"

enum { TOOL_NAME_MAX = 256 };

typedef struct tool {
    const char *name;
    json_object *parameters;
    bool strict;
    bool takes_nothing; // it came with no parameters
} tool;

// A zeroed one is empty.
typedef struct tool_list {
    json_object *shown; // as templates want them, with no field missing; it owns the items' fields
    tool *items;
    size_t count;
} tool_list;

// `given` may be NULL. Free *out whatever the result.
bool tool_list_read(json_object *given, tool_list *out, brisk_error *error);
void tool_list_free(tool_list *self);
const tool *tool_list_find(const tool_list *self, const char *name);

// NULL unless it is an object with such a member.
json_object *member_of(json_object *json, const char *key);
// 0 unless it is an array.
size_t item_count(json_object *json);
// Of itself and all that it holds. The JSON parser has bounded the nesting.
size_t value_count(json_object *json);
// Takes the value, even on failure. False if it is NULL, or without memory.
bool put_member(json_object *json, const char *key, json_object *value);
// A new object that shares the members' values. NULL without memory.
json_object *copy_members(json_object *json);

enum {
    TYPE_STRING = 1,
    TYPE_NULL = 2,
    TYPE_BOOLEAN = 4,
    TYPE_INTEGER = 8,
    TYPE_FRACTION = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_ANY = 127,
};

// The types that a listed value counts as.
unsigned value_types(json_object *value);
// Follows local references. A schema whose reference leads nowhere is returned as it is.
json_object *schema_resolve(json_object *schema, json_object *root);
// The types that its instances may have. The schema may be NULL.
unsigned schema_types(json_object *schema, json_object *root);
// Whether an `enum` or a `const` that may apply to it has this string.
bool schema_lists_string(json_object *schema, json_object *root, const char *text, size_t length);
// The schema of one argument, or NULL.
json_object *tool_parameter(const tool *called, const char *name);
