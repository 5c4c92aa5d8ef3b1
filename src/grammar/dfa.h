// A deterministic automaton over a grammar's sets of stacks, built only as far as it is followed.
// Whatever it works out is counted once in its store's `work`, at a price that does not depend on
// what it knew before.
#pragma once

#include "grammar/stacks.h"
#include "grammar/token_index.h"

typedef uint16_t state_id;
// After a fault in the store, what was not known leads to DEAD_STATE.
enum { UNKNOWN_STATE, DEAD_STATE, MIXED_STATES, FIRST_STATE };
enum { NO_PLAIN_REACH = -1 };

typedef struct dfa_state {
    state_id next[256];
    state_id after_kind[KIND_COUNT];  // after any character of that kind
    uint8_t reaches[1 << KIND_COUNT]; // as dfa_plain_reach remembers them
    stack_set set;
    bool drops_space;
} dfa_state;

typedef struct dfa {
    stack_store store;
    dfa_state *states;
    size_t count;
    size_t capacity;
    memo states_by_set;
} dfa;

// Free it whatever the result.
bool dfa_init(dfa *self, const grammar *rules);
void dfa_free(dfa *self);
// As if new, with its memory kept.
void dfa_clear(dfa *self);
size_t dfa_bytes(const dfa *self);

// With drops_space, a space that comes first is passed over.
state_id dfa_state_of(dfa *self, stack_set set, bool drops_space);
state_id dfa_work_out(dfa *self, state_id from, uint8_t byte);

static inline state_id dfa_next(dfa *self, state_id from, uint8_t byte) {
    state_id known = self->states[from].next[byte];
    return known != UNKNOWN_STATE ? known : dfa_work_out(self, from, byte);
}

// The length up to which all text of these kinds of character can follow, if no longer such text
// can or it is PLAIN_MAX_CHARACTERS. Where it is not so simple, NO_PLAIN_REACH.
int dfa_plain_reach(dfa *self, state_id from, unsigned kinds);
