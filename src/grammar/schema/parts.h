// What a shape asks of the items, members and keys of a value.
#pragma once

#include "grammar/schema/shape.h"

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
