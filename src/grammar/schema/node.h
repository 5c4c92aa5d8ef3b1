// One schema, with its keywords read and checked. Those that hold the schemas of members and items
// stay as JSON until they are needed, since they may lead back here.
#pragma once

#include "grammar/schema/automaton.h"
#include "grammar/schema/decimal.h"

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127,
};

typedef struct number_bound {
    decimal value; // no number if there is no bound
    bool exclusive;
} number_bound;

// The constraints that can be merged into one.
typedef struct value_limits {
    unsigned types;
    number_bound low, high;
    count_range length, items;
} value_limits;

#define NO_LIMITS ((value_limits){TYPE_ANY, .length.max = UNBOUNDED, .items.max = UNBOUNDED})

typedef struct schema_node schema_node;
typedef LIST_OF(const schema_node *) node_list;
typedef LIST_OF(json_object *) json_list;

struct schema_node {
    json_object *json;
    bool constrains; // by keywords of its own, beside those that combine schemas
    bool is_read;
    value_limits limits;
    bool has_values; // from enum and const
    json_list values;
    text_list required;
    node_list all_of, any_of, one_of; // all_of includes $ref
    const schema_node *tag;           // requires the key that tells one_of's branches apart
};

// For the JSON under the owner's keyword. What is no schema is passed over.
const schema_node *node_of(compiler *c, json_object *json, json_object *owner, const char *keyword);
// NULL if it is absent, or passed over for being of another type.
json_object *node_keyword(compiler *c, const schema_node *node, const char *name, json_type type);
// NULL if the pattern is passed over.
const automaton *node_pattern(compiler *c, const schema_node *node, const char *keyword,
                              const char *pattern);
// Passes over the keywords that constrain these types and are never enforced.
void node_pass_over_unsupported(compiler *c, const schema_node *node, unsigned types);

void limits_merge(value_limits *into, const value_limits *more);
