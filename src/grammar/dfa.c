#include "grammar/dfa.h"

#include <stdlib.h>

#include "base/buffer.h"

bool dfa_init(dfa *self, const grammar *rules) {
    *self = (dfa){0};
    if (!stacks_init(&self->store, rules) ||
        !ARRAY_RESERVE(self->states, self->capacity, FIRST_STATE))
        return false;
    self->count = FIRST_STATE;
    memset(self->states, 0, FIRST_STATE * sizeof *self->states);
    return true;
}

void dfa_free(dfa *self) {
    for (size_t i = 0; i < self->count; i++)
        free(self->states[i].mask);
    free(self->states);
    memo_free(&self->states_by_set);
    stacks_free(&self->store);
    *self = (dfa){0};
}

state_id dfa_state_of(dfa *self, stack_set set, bool drops_space) {
    uint64_t key = memo_key(drops_space, set);
    int32_t known = set == NO_STACKS ? DEAD_STATE : memo_get(&self->states_by_set, key);
    if (known != MEMO_ABSENT)
        return known;
    if (self->count > UINT16_MAX)
        self->store.fault = STACKS_TOO_AMBIGUOUS;
    else if (!ARRAY_RESERVE(self->states, self->capacity, self->count + 1) ||
             !memo_put(&self->states_by_set, key, (int32_t)self->count))
        self->store.fault = STACKS_NO_MEMORY;
    if (self->store.fault)
        return DEAD_STATE;
    self->states[self->count] = (dfa_state){.set = set, .drops_space = drops_space};
    return self->count++;
}

state_id dfa_work_out(dfa *self, state_id from, uint8_t byte) {
    stack_set set = self->states[from].set;
    byte_set alike;
    state_id to = dfa_state_of(self, stacks_step(&self->store, set, byte, &alike), false);
    state_id *next = self->states[from].next;
    for (size_t word = 0; word < COUNT_OF(alike.words); word++)
        for (uint64_t bits = alike.words[word]; bits; bits &= bits - 1)
            next[word * 64 + __builtin_ctzll(bits)] = to;
    if (self->states[from].drops_space) {
        state_id unmoved = dfa_state_of(self, set, false);
        self->states[from].next[' '] = unmoved;
    }
    return self->states[from].next[byte];
}

// ---- Whole kinds of character ----

static state_id agreed(state_id so_far, state_id another) {
    return so_far == UNKNOWN_STATE || so_far == another ? another : MIXED_STATES;
}

static state_id after_form(dfa *self, state_id from, const character_form *form, int at) {
    if (at == form->length || from == DEAD_STATE)
        return from;
    state_id result = UNKNOWN_STATE, previous = UNKNOWN_STATE;
    for (int byte = form->ranges[at][0]; byte <= form->ranges[at][1]; byte++) {
        state_id next = dfa_next(self, from, byte);
        if (next == previous)
            continue;
        previous = next;
        result = agreed(result, after_form(self, next, form, at + 1));
        if (result == MIXED_STATES)
            break;
    }
    return result;
}

static state_id after_kind(dfa *self, state_id from, character_kind kind) {
    state_id result = self->states[from].after_kind[kind];
    if (result != UNKNOWN_STATE)
        return result;
    for (size_t form = 0; form < CHARACTER_FORM_COUNT && result != MIXED_STATES; form++)
        if (CHARACTER_FORMS[form].kind == kind)
            result = agreed(result, after_form(self, from, &CHARACTER_FORMS[form], 0));
    self->states[from].after_kind[kind] = result;
    return result;
}

int dfa_plain_reach(dfa *self, state_id from, unsigned kinds) {
    for (int length = 0; length < PLAIN_MAX_CHARACTERS; length++) {
        state_id next = UNKNOWN_STATE;
        for (int kind = 0; kind < KIND_COUNT && next != MIXED_STATES; kind++)
            if (kinds >> kind & 1)
                next = agreed(next, after_kind(self, from, kind));
        if (next < FIRST_STATE)
            return next == DEAD_STATE ? length : -1;
        if (next == from)
            break;
        from = next;
    }
    return PLAIN_MAX_CHARACTERS;
}
