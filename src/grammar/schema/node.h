// One schema, with its keywords read and checked. Those that hold the schemas of members and items
// stay as JSON until they are needed, since they may lead back here.
#pragma once

#include "grammar/schema/automaton.h"
#include "grammar/schema/constant.h"
#include "grammar/schema/value_limits.h"

typedef struct schema_node schema_node;
typedef LIST_OF(const schema_node *) node_list;

struct schema_node {
    json_object *json;
    bool constrains; // by keywords of its own, beside those that combine schemas
    bool is_read;
    value_limits limits;
    bool has_values; // from enum and const
    json_list values;
    memo_table values_by_identity;
    text_list required;
    node_list all_of, any_of, one_of; // all_of includes $ref
    const schema_node *tag;           // requires the key that tells one_of's branches apart
};

// For the JSON under the owner's keyword. What is no schema is passed over.
const schema_node *node_of(compiler *c, json_object *json, json_object *owner, const char *keyword);
bool node_lists(compiler *c, const schema_node *node, constant_identity value);
// NULL if it is absent, or passed over for being of another type.
json_object *node_keyword(compiler *c, const schema_node *node, const char *name, json_type type);
// NULL if the pattern is passed over.
const automaton *node_pattern(compiler *c, const schema_node *node, const char *keyword,
                              const char *pattern);
// Passes over the keywords that constrain these types and are never enforced.
void node_pass_over_unsupported(compiler *c, const schema_node *node, unsigned types);
