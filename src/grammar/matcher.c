#include <stdlib.h>

#include "grammar/stacks.h"

enum { SPARE_BYTES = 1 << 16 };

struct matcher {
    stack_store store;
    stack_set place;
    size_t tidy_bytes; // what the store held when it was last tidied
};

matcher *matcher_new(const grammar *rules) {
    matcher *self = calloc(1, sizeof *self);
    if (self && stacks_init(&self->store, rules)) {
        self->place = stacks_start(&self->store);
        if (self->store.fault != STACKS_NO_MEMORY)
            return self;
    }
    matcher_free(self);
    return NULL;
}

void matcher_free(matcher *self) {
    if (!self)
        return;
    stacks_free(&self->store);
    free(self);
}

// Drops the sets that the text has left behind. Without memory they just stay.
static void tidy(matcher *self) {
    if (self->store.fault || stacks_bytes(&self->store) < 2 * self->tidy_bytes + SPARE_BYTES)
        return;
    stack_store fresh;
    stack_set place = stacks_init(&fresh, self->store.rules)
                          ? stacks_copy(&fresh, &self->store, self->place, 0)
                          : NO_STACKS;
    if (place == NO_STACKS) {
        stacks_free(&fresh);
    } else {
        stacks_free(&self->store);
        self->store = fresh;
        self->place = place;
    }
    self->tidy_bytes = stacks_bytes(&self->store);
}

static stack_set place_after(matcher *self, const char *bytes, size_t length) {
    tidy(self);
    stack_set place = self->place;
    for (size_t i = 0; i < length && place != NO_STACKS; i++) {
        self->store.work = 0;
        place = stacks_step(&self->store, place, bytes[i], NULL);
    }
    return place;
}

bool matcher_allows(matcher *self, const char *bytes, size_t length) {
    return place_after(self, bytes, length) != NO_STACKS;
}

bool matcher_advance(matcher *self, const char *bytes, size_t length) {
    stack_set place = place_after(self, bytes, length);
    if (place != NO_STACKS)
        self->place = place;
    return place != NO_STACKS;
}

bool matcher_can_end(const matcher *self) {
    return self->store.sets[self->place].has_empty;
}

bool matcher_check(const matcher *self, brisk_error *error) {
    return stacks_check(&self->store, error);
}

const stack_store *matcher_stacks(const matcher *self, stack_set *set) {
    *set = self->place;
    return &self->store;
}
