#include "grammar/masks.h"

#include <math.h>
#include <stdlib.h>

#include "grammar/dfa.h"

enum { LARGE_SUBTREE = 128 }; // in nodes: worth trying to settle at once

struct mask_cache {
    const grammar *rules;
    const token_index *index;
    size_t max_bytes;
    dfa machine; // zeroed until it is needed
    size_t mask_count;
};

mask_cache *mask_cache_new(const grammar *rules, const token_index *index, size_t max_bytes) {
    mask_cache *self = malloc(sizeof *self);
    if (self)
        *self = (mask_cache){.rules = rules, .index = index, .max_bytes = max_bytes};
    return self;
}

void mask_cache_free(mask_cache *self) {
    if (!self)
        return;
    dfa_free(&self->machine);
    free(self);
}

size_t mask_cache_bytes(const mask_cache *self) {
    return stacks_bytes(&self->machine.store) + self->machine.count * sizeof(dfa_state) +
           self->mask_count * self->index->words * sizeof(uint64_t);
}

// ---- Working out a mask ----

typedef struct trie_walk {
    dfa *machine;
    const token_index *index;
    unsigned later_kinds;
    uint64_t *mask;
} trie_walk;

// Those of the node and its descendants that have at most so many characters.
static void allow_subtree(const trie_walk *walk, const trie_node *node, int characters) {
    const token_index *index = walk->index;
    const uint64_t *fitting = index->no_longer_than[MIN(characters, PLAIN_MAX_CHARACTERS)];
    uint32_t end = index->nodes[node->end].first_token;
    for (uint32_t i = node->first_token; i < end; i++)
        if (token_set_has(fitting, index->tokens[i]))
            token_set_add(walk->mask, index->tokens[i]);
}

// The path to the parent leads to `state`, and has so many characters.
static void walk_children(const trie_walk *walk, uint32_t parent, state_id state, int characters) {
    const trie_node *nodes = walk->index->nodes;
    for (uint32_t at = parent + 1, end = nodes[parent].end; at < end; at = nodes[at].end) {
        const trie_node *node = &nodes[at];
        state_id next = dfa_next(walk->machine, state, node->byte);
        if (next == DEAD_STATE)
            continue;
        bool may_settle = node->end - at >= LARGE_SUBTREE && node->byte < 0x80 && walk->later_kinds;
        int reach =
            may_settle ? dfa_plain_reach(walk->machine, next, walk->later_kinds) : NO_PLAIN_REACH;
        if (reach != NO_PLAIN_REACH) {
            allow_subtree(walk, node, characters + 1 + reach);
            continue;
        }
        for (uint32_t i = node->first_token; i < node[1].first_token; i++)
            token_set_add(walk->mask, walk->index->tokens[i]);
        if (node->end > at + 1)
            walk_children(walk, at, next, characters + ((node->byte & 0xC0) != 0x80));
    }
}

static void allow_group(mask_cache *self, const token_group *group, state_id state,
                        uint64_t *restrict mask) {
    const token_index *index = self->index;
    int reach =
        group->kinds ? dfa_plain_reach(&self->machine, state, group->kinds) : NO_PLAIN_REACH;
    if (reach > 0)
        for (size_t word = 0; word < index->words; word++)
            mask[word] |= group->members[word] & index->no_longer_than[reach][word];
    else if (reach == NO_PLAIN_REACH)
        walk_children(&(trie_walk){&self->machine, index, group->later_kinds, mask}, group->root,
                      state, 0);
}

static const uint64_t *mask_of(mask_cache *self, state_id state) {
    if (self->machine.states[state].mask)
        return self->machine.states[state].mask;
    uint64_t *mask = calloc(self->index->words, sizeof *mask);
    if (!mask) {
        self->machine.store.fault = STACKS_NO_MEMORY;
        return NULL;
    }
    self->machine.states[state].mask = mask;
    self->mask_count++;
    for (int group = 0; group < TOKEN_GROUPS; group++)
        allow_group(self, &self->index->groups[group], state, mask);
    return mask;
}

static void forget(mask_cache *self) {
    dfa_free(&self->machine);
    self->mask_count = 0;
}

const uint64_t *mask_cache_get(mask_cache *self, const matcher *place, bool drops_space,
                               brisk_error *error) {
    if (!matcher_check(place, error))
        return NULL;
    dfa *machine = &self->machine;
    if (mask_cache_bytes(self) > self->max_bytes)
        forget(self);
    if (machine->count == 0 && !dfa_init(machine, self->rules))
        machine->store.fault = STACKS_NO_MEMORY;
    machine->store.work = 0;
    stack_set set;
    const stack_store *source = matcher_stacks(place, &set);
    set = stacks_copy(&machine->store, source, set, self->index->longest);
    state_id state = dfa_state_of(machine, set, drops_space);
    const uint64_t *mask = machine->store.fault ? NULL : mask_of(self, state);
    if (stacks_check(&machine->store, error))
        return mask;
    forget(self);
    return NULL;
}

// ---- Using one ----

#define SHIFT(bit) ((bit) ? 0 : -INFINITY)
#define SHIFTS(bits)                                                                               \
    { SHIFT((bits)&1), SHIFT((bits)&2), SHIFT((bits)&4), SHIFT((bits)&8) }
#define FOUR_SHIFTS(bits) SHIFTS(bits), SHIFTS((bits) + 1), SHIFTS((bits) + 2), SHIFTS((bits) + 3)

// A table, so that it takes one vector addition for four tokens, with any instruction set.
void mask_apply(const uint64_t *allowed, const float *restrict logits, float *restrict out,
                int32_t count) {
    static const float shifts[16][4] = {FOUR_SHIFTS(0), FOUR_SHIFTS(4), FOUR_SHIFTS(8),
                                        FOUR_SHIFTS(12)};
    size_t token = 0;
    while (token + 64 <= (size_t)count) {
        uint64_t bits = allowed[token / 64];
        for (int quad = 0; quad < 16; quad++, token += 4, bits >>= 4)
            for (size_t i = 0; i < 4; i++)
                out[token + i] = logits[token + i] + shifts[bits & 15][i];
    }
    for (; token < (size_t)count; token++)
        out[token] = logits[token] + SHIFT(token_set_has(allowed, (int32_t)token));
}
