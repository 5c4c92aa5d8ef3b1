#include "engine/draft_states.h"

#include <xxhash.h>

static uint64_t hash_start(const sequence *line, int32_t length) {
    return XXH3_64bits_withSeed(line->tokens, length * sizeof *line->tokens, line->table.root);
}

void draft_states_next_pass(draft_states *self) {
    self->pass++;
}

int32_t draft_states_find(const draft_states *self, const sequence *line, int32_t most,
                          int32_t *length) {
    int32_t best = NO_PAGE;
    *length = 0;
    for (int32_t state = 0; state < DRAFT_STATES; state++) {
        const draft_state_note *note = &self->notes[state];
        if (note->length > *length && note->length <= most && note->pass != self->pass &&
            note->hash == hash_start(line, note->length)) {
            best = state;
            *length = note->length;
        }
    }
    return best;
}

static int32_t least_recent(const draft_states *self) {
    int32_t oldest = 0;
    for (int32_t state = 1; state < DRAFT_STATES; state++)
        if (self->notes[state].pass < self->notes[oldest].pass)
            oldest = state;
    return self->notes[oldest].pass == self->pass ? NO_PAGE : oldest;
}

// The state after a sequence's own tokens is kept, for when its drafts are rejected.
int32_t draft_states_advance(draft_states *self, const sequence *line, int32_t from, int32_t end) {
    bool guesses = end > line->length;
    if (from != NO_PAGE)
        self->notes[from].pass = self->pass;
    bool in_place = from != NO_PAGE && (!guesses || self->notes[from].length > line->length);
    int32_t state = in_place ? from : least_recent(self);
    if (state != NO_PAGE)
        self->notes[state] = (draft_state_note){hash_start(line, end), end, self->pass};
    return state;
}
