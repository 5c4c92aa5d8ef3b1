// No text may fare better or worse for those that went before it, so work is charged thus:
// - A mask is free if an empty automaton can work it out within FREE_WORK. That is so of whatever a
//   shared automaton can, since it is emptied rather than come to hold more work than that.
// - A matcher that needs any other mask gets a cache of its own, and from then on pays for all that
//   is done there.
#include "grammar/masks.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "grammar/mask_walk.h"
#include "grammar/matcher.h"

enum { FREE_WORK = 4 * GRAMMAR_TOKEN_WORK };

// The store and the automaton are zeroed until they are needed.
struct mask_cache {
    const grammar *rules;
    const token_index *index;
    size_t max_bytes;
    stack_store places;
    memo masks_by_place;
    uint64_t **masks;
    size_t mask_count;
    size_t mask_capacity;
    dfa machine;
};

mask_cache *mask_cache_new(const grammar *rules, const token_index *index, size_t max_bytes) {
    mask_cache *self = malloc(sizeof *self);
    if (self)
        *self = (mask_cache){.rules = rules, .index = index, .max_bytes = max_bytes};
    return self;
}

static void forget(mask_cache *self) {
    for (size_t i = 0; i < self->mask_count; i++)
        free(self->masks[i]);
    free(self->masks);
    memo_free(&self->masks_by_place);
    stacks_free(&self->places);
    dfa_free(&self->machine);
    *self = (mask_cache){.rules = self->rules, .index = self->index, .max_bytes = self->max_bytes};
}

void mask_cache_free(mask_cache *self) {
    if (!self)
        return;
    forget(self);
    free(self);
}

size_t mask_cache_bytes(const mask_cache *self) {
    return stacks_bytes(&self->places) + memo_bytes(&self->masks_by_place) +
           self->mask_capacity * sizeof *self->masks +
           self->mask_count * self->index->words * sizeof(uint64_t) + dfa_bytes(&self->machine);
}

// ---- Working out a mask ----

typedef struct mask_order {
    stack_set place;
    bool drops_space;
    uint64_t *mask;
} mask_order;

// The automaton's work may come to max_work in all.
static stacks_fault work_out(mask_cache *self, mask_order order, size_t max_work) {
    dfa *machine = &self->machine;
    if (machine->count == 0 && !dfa_init(machine, self->rules)) {
        dfa_free(machine);
        return STACKS_NO_MEMORY;
    }
    machine->store.max_work = max_work;
    stack_set set = stacks_copy(&machine->store, &self->places, order.place, 0);
    mask_walk(machine, self->index, dfa_state_of(machine, set, order.drops_space), order.mask);
    stacks_fault fault = machine->store.fault;
    if (fault)
        dfa_clear(machine);
    return fault;
}

static stacks_fault work_out_free(mask_cache *self, mask_order order) {
    bool was_empty = self->machine.store.work == 0;
    stacks_fault fault = work_out(self, order, FREE_WORK);
    bool may_fit_alone = fault && fault != STACKS_NO_MEMORY && !was_empty;
    return may_fit_alone ? work_out(self, order, FREE_WORK) : fault;
}

static stacks_fault work_out_paid(mask_cache *self, mask_order order, stack_store *payer) {
    self->machine.store.work = 0;
    stacks_fault fault = work_out(self, order, payer->max_work - payer->work);
    payer->work += self->machine.store.work;
    return fault;
}

// ---- Keeping masks ----

// The matcher pays for this, in any cache.
static stacks_fault number_place(mask_cache *self, matcher *user, stack_set *place) {
    stack_store *places = &self->places;
    if (places->set_count == 0 && !stacks_init(places, self->rules))
        stacks_fail(places, STACKS_NO_MEMORY);
    memo_clear(&places->unions); // they would lower the price
    places->work = user->store.work;
    *place = stacks_copy(places, &user->store, user->place, self->index->longest);
    user->store.work = places->work;
    stacks_fault fault = places->fault;
    if (fault)
        forget(self);
    return fault;
}

static stacks_fault add_mask(mask_cache *self, matcher *user, mask_order order, uint64_t key) {
    if (!ARRAY_RESERVE(self->masks, self->mask_capacity, self->mask_count + 1) ||
        !(order.mask = malloc(self->index->words * sizeof *order.mask)))
        return STACKS_NO_MEMORY;
    stacks_fault fault = self == user->own_masks ? work_out_paid(self, order, &user->store)
                                                 : work_out_free(self, order);
    if (!fault && !memo_put(&self->masks_by_place, key, (int32_t)self->mask_count))
        fault = STACKS_NO_MEMORY;
    if (fault)
        free(order.mask);
    else
        self->masks[self->mask_count++] = order.mask;
    return fault;
}

// NULL if the matcher has come to a fault, or if the cache is shared and the mask is not free.
static const uint64_t *find_mask(mask_cache *self, matcher *user, bool drops_space) {
    if (mask_cache_bytes(self) > self->max_bytes)
        forget(self);
    mask_order order = {.drops_space = drops_space};
    stacks_fault fault = number_place(self, user, &order.place);
    uint64_t key = memo_key(drops_space, order.place);
    if (!fault && memo_get(&self->masks_by_place, key) == MEMO_ABSENT) {
        fault = add_mask(self, user, order, key);
        if (fault == STACKS_TOO_MUCH_WORK && self != user->own_masks)
            return NULL;
    }
    if (!fault)
        return self->masks[memo_get(&self->masks_by_place, key)];
    stacks_fail(&user->store, fault);
    return NULL;
}

const uint64_t *mask_cache_get(mask_cache *self, matcher *place, bool drops_space,
                               brisk_error *error) {
    const uint64_t *mask = NULL;
    if (!place->store.fault && !place->own_masks)
        mask = find_mask(self, place, drops_space);
    if (!mask && !place->store.fault) {
        if (!place->own_masks)
            place->own_masks = mask_cache_new(self->rules, self->index, self->max_bytes);
        if (place->own_masks)
            mask = find_mask(place->own_masks, place, drops_space);
        else
            stacks_fail(&place->store, STACKS_NO_MEMORY);
    }
    return matcher_check(place, error) ? mask : NULL;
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
