// The patterns that `pattern` and `format` ask of a string.
#pragma once

#include "grammar/schema/node.h"

// Each is NULL if the keyword is absent, allows everything, or is passed over.
const automaton *automaton_for_pattern(compiler *c, const schema_node *node);
// It accepts only strings of the format, though not the rarest of them.
const automaton *automaton_for_format(compiler *c, const schema_node *node);
