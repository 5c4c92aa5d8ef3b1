// The rules for each type of value. Each function returns GBNF to use in an option.
#pragma once

#include "grammar/schema/rules.h"
#include "grammar/schema/shape.h"

// Its shapes are defined later, so schemas may be recursive.
const char *rule_for_value(compiler *c, node_list schemas);

const char *rule_for_number(compiler *c, const value_limits *limits);
const char *rule_for_string(compiler *c, const shape *self);
// What follows spell_key_start in a key that also passes these lookaheads at its start. NULL if
// that takes too many rules.
const char *rule_for_key(compiler *c, const shape *name, const char *lookaheads);
const char *rule_for_array(compiler *c, const shape *self);
const char *rule_for_object(compiler *c, const shape *self);

// A lookahead for whether the pattern finds a match.
const char *lookahead_for(compiler *c, const char *pattern, bool matches);
