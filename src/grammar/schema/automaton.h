// The deterministic automaton of the strings in which a pattern finds a match.
#pragma once

#include "grammar/schema/code_set.h"

typedef struct automaton_edge {
    code_set codes;
    size_t target;
} automaton_edge;

typedef struct automaton_state {
    bool accepts;
    count_range left;              // how many more characters lead to acceptance
    LIST_OF(automaton_edge) edges; // only those that do lead there
} automaton_state;

typedef struct automaton {
    const char *pattern;
    const char *problem;             // why there is no automaton, or NULL
    bool is_anchored;                // whether the pattern can match only at the start
    LIST_OF(automaton_state) states; // the first is the start
} automaton;

const automaton *automaton_of(compiler *c, const char *pattern);
bool automaton_is_empty(const automaton *self);
bool automaton_accepts(compiler *c, const automaton *self, const char *text, size_t length);
