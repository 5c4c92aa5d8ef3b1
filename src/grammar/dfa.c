#include "grammar/dfa.h"

#include <stdlib.h>

#include "base/buffer.h"

enum { STATE_WORK = 64, EDGE_WORK = 8 };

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
    free(self->states);
    memo_free(&self->states_by_set);
    stacks_free(&self->store);
    *self = (dfa){0};
}

void dfa_clear(dfa *self) {
    stacks_clear(&self->store);
    memo_clear(&self->states_by_set);
    self->count = FIRST_STATE;
}

size_t dfa_bytes(const dfa *self) {
    return stacks_bytes(&self->store) + self->capacity * sizeof *self->states +
           memo_bytes(&self->states_by_set);
}

state_id dfa_state_of(dfa *self, stack_set set, bool drops_space) {
    uint64_t key = memo_key(drops_space, set);
    int32_t known = set == NO_STACKS ? DEAD_STATE : memo_get(&self->states_by_set, key);
    if (known != MEMO_ABSENT)
        return known;
    if (self->count > UINT16_MAX)
        stacks_fail(&self->store, STACKS_TOO_MUCH_WORK);
    if (stacks_spend(&self->store, STATE_WORK) &&
        (!ARRAY_RESERVE(self->states, self->capacity, self->count + 1) ||
         !memo_put(&self->states_by_set, key, (int32_t)self->count)))
        stacks_fail(&self->store, STACKS_NO_MEMORY);
    if (self->store.fault)
        return DEAD_STATE;
    self->states[self->count] = (dfa_state){.set = set, .drops_space = drops_space};
    return self->count++;
}

static void fill_word(state_id *next, uint64_t bytes, state_id to) {
    if (bytes == UINT64_MAX)
        for (int byte = 0; byte < 64; byte++)
            next[byte] = to;
    else
        for (; bytes; bytes &= bytes - 1)
            next[__builtin_ctzll(bytes)] = to;
}

state_id dfa_work_out(dfa *self, state_id from, uint8_t byte) {
    stack_set set = self->states[from].set;
    byte_set alike;
    stacks_spend(&self->store, EDGE_WORK);
    state_id to = dfa_state_of(self, stacks_step(&self->store, set, byte, &alike), false);
    for (size_t word = 0; word < COUNT_OF(alike.words); word++)
        fill_word(self->states[from].next + word * 64, alike.words[word], to);
    if (self->states[from].drops_space) {
        state_id unmoved = dfa_state_of(self, set, false);
        self->states[from].next[' '] = unmoved;
    }
    return self->states[from].next[byte];
}

// ---- Whole kinds of character ----

enum { FEW_STATES = 32 };

// Where some texts lead.
typedef struct outcomes {
    state_id states[FEW_STATES];
    int count;
    int most;
    bool has_dead;
    bool overflowed;
} outcomes;

static void note(outcomes *found, state_id state) {
    found->has_dead |= state == DEAD_STATE;
    for (int i = 0; i < found->count; i++)
        if (found->states[i] == state)
            return;
    if (found->count < found->most)
        found->states[found->count++] = state;
    else
        found->overflowed = true;
}

static bool is_hopeless(const outcomes *found) {
    return found->overflowed || (found->has_dead && found->count > 1);
}

static void follow_form(dfa *self, state_id from, const character_form *form, int at,
                        outcomes *found) {
    if (at == form->length || from == DEAD_STATE) {
        note(found, from);
        return;
    }
    state_id previous = UNKNOWN_STATE;
    for (int byte = form->ranges[at][0], last = form->ranges[at][1]; byte <= last; byte++) {
        state_id next = dfa_next(self, from, byte);
        if (next == previous)
            continue;
        previous = next;
        found->overflowed |= !stacks_spend(&self->store, 1);
        follow_form(self, next, form, at + 1, found);
        const state_id *rest = &self->states[from].next[byte];
        bool are_all_alike = memcmp(rest, rest + 1, (last - byte) * sizeof *rest) == 0;
        if (are_all_alike || is_hopeless(found))
            return;
    }
}

static void follow_forms(dfa *self, state_id from, character_kind kind, outcomes *found) {
    for (size_t form = 0; form < CHARACTER_FORM_COUNT && !is_hopeless(found); form++)
        if (CHARACTER_FORMS[form].kind == kind)
            follow_form(self, from, &CHARACTER_FORMS[form], 0, found);
}

// A kind mostly leads to one state, which is remembered. Where wide characters part ways, as with
// \p{L}, following them all takes thousands of states at each length, and the trie takes fewer.
static void follow_kind(dfa *self, state_id from, character_kind kind, outcomes *found) {
    if (self->states[from].after_kind[kind] == UNKNOWN_STATE) {
        outcomes own = {.most = 1};
        follow_forms(self, from, kind, &own);
        self->states[from].after_kind[kind] = own.overflowed ? MIXED_STATES : own.states[0];
    }
    if (self->states[from].after_kind[kind] != MIXED_STATES)
        note(found, self->states[from].after_kind[kind]);
    else if (kind == KIND_WIDE)
        found->overflowed = true;
    else
        follow_forms(self, from, kind, found);
}

static int find_reach(dfa *self, state_id from, unsigned kinds) {
    outcomes reached = {{from}, 1};
    for (int length = 0; length < PLAIN_MAX_CHARACTERS; length++) {
        outcomes next = {.most = FEW_STATES};
        stacks_spend(&self->store, reached.count);
        for (int i = 0; i < reached.count; i++)
            for (int kind = 0; kind < KIND_COUNT && !is_hopeless(&next); kind++)
                if (kinds >> kind & 1)
                    follow_kind(self, reached.states[i], kind, &next);
        if (is_hopeless(&next))
            return NO_PLAIN_REACH;
        if (next.has_dead)
            return length;
        if (memcmp(next.states, reached.states, sizeof next.states) == 0)
            break;
        reached = next;
    }
    return PLAIN_MAX_CHARACTERS;
}

int dfa_plain_reach(dfa *self, state_id from, unsigned kinds) {
    enum { OFFSET = 1 - NO_PLAIN_REACH }; // leaves 0 for not known
    if (self->states[from].reaches[kinds] == 0) {
        int reach = find_reach(self, from, kinds);
        self->states[from].reaches[kinds] = reach + OFFSET;
    }
    return self->states[from].reaches[kinds] - OFFSET;
}
