// The states of a draft model with recurrent layers. They are few, and are found by a hash of the
// tokens that led to them. A sequence uses two: one after its own tokens, and one after its drafts.
#pragma once

#include "sched/sequence.h"

enum { DRAFT_STATES = 16 };

typedef struct draft_state_note {
    uint64_t hash;
    int32_t length; // of the tokens; 0 if it holds nothing
    int64_t pass;   // the last that used it
} draft_state_note;

// A zeroed one is empty.
typedef struct draft_states {
    draft_state_note notes[DRAFT_STATES];
    int64_t pass;
} draft_states;

// Makes all the states available again, before a pass's spans are chosen and after.
void draft_states_next_pass(draft_states *self);
// The available state after the most of the sequence's first `most` tokens, and how many that is.
int32_t draft_states_find(const draft_states *self, const sequence *line, int32_t most,
                          int32_t *length);
// Takes the state that a span goes on from, which may be NO_PAGE, and returns the one for it to
// write, up to `end`. NO_PAGE if none is available.
int32_t draft_states_advance(draft_states *self, const sequence *line, int32_t from, int32_t end);
