// The values that `enum` and `const` hold.
#pragma once

#include "grammar/schema/rules.h"

typedef LIST_OF(json_object *) json_list;

// The same bytes just for values that JSON Schema holds equal: 1 equals 1.0, and the order of keys
// does not matter.
typedef struct constant_identity {
    const char *bytes;
    size_t length;
} constant_identity;

constant_identity constant_identify(compiler *c, json_object *value);
// That of a string.
constant_identity constant_identify_text(compiler *c, const char *text);

// Adds options for the values. Unless `as_integer`, a whole number may end with ".0".
void constants_spell(compiler *c, json_list values, bool as_integer, schema_rule *rule);
