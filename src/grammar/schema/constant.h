// The values that `enum` and `const` hold.
#pragma once

#include "grammar/schema/compiler.h"

// As JSON Schema sees it: 1 equals 1.0, and the order of keys does not matter.
bool constants_equal(compiler *c, json_object *a, json_object *b);
// GBNF for the value. Unless `as_integer`, a whole number may end with ".0".
const char *constant_spell(compiler *c, json_object *value, bool as_integer);
