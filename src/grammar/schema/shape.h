// Multiplying out $ref, allOf, anyOf and oneOf. A value fits a list of schemas if it fits one of
// their shapes, and it fits a shape if it meets the own keywords of all the shape's nodes.
#pragma once

#include "grammar/schema/node.h"

typedef struct shape {
    node_list nodes;
    value_limits limits;       // of all the nodes
    const schema_node *listed; // a node with enum or const, or NULL
} shape;

typedef LIST_OF(const shape *) shape_list;

// To prove that nothing fits, all doubt must count as fitting: with LOOSELY, oneOf is read as
// anyOf, formats allow everything, and unsupported keywords go unreported.
typedef enum strictness { EXACTLY, LOOSELY } strictness;

shape_list shapes_of(compiler *c, node_list schemas, strictness how);

// The schemas that a part of a value must fit.
node_list shape_item(compiler *c, const shape *self, size_t index);
node_list shape_member(compiler *c, const shape *self, const char *key);
node_list shape_names(compiler *c, const shape *self);
// For a key that `properties` does not name, and that matches just these of patternProperties.
node_list shape_other_member(compiler *c, const shape *self, text_list matched);

// How many of an array's first items have schemas of their own.
size_t shape_prefix_length(compiler *c, const shape *self);
// The keys of patternProperties that can be enforced, each once.
text_list shape_key_patterns(compiler *c, const shape *self);
