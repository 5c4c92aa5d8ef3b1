// Working out a mask, by walking a vocabulary through an automaton.
#pragma once

#include "grammar/dfa.h"

// Fills in the set of tokens that can follow the state. It is wrong if the automaton has a fault.
void mask_walk(dfa *machine, const token_index *index, state_id state, uint64_t *mask);
