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
