#include "grammar/matcher.h"

#include <stdlib.h>

enum { SPARE_BYTES = 1 << 16, FREE_QUESTION_WORK = GRAMMAR_TOKEN_WORK / 10 };

void matcher_free(matcher *self) {
    if (!self)
        return;
    mask_cache_free(self->own_masks);
    stacks_free(&self->store);
    free(self);
}

// Drops the sets that the text has left behind. The work that made them has paid for this.
static void tidy(matcher *self) {
    if (self->store.fault || stacks_bytes(&self->store) < 2 * self->tidy_bytes + SPARE_BYTES)
        return;
    stack_store fresh;
    if (!stacks_init(&fresh, self->store.rules))
        stacks_fail(&fresh, STACKS_NO_MEMORY);
    self->place = stacks_copy(&fresh, &self->store, self->place, 0);
    fresh.work = self->store.work;
    stacks_free(&self->store);
    self->store = fresh;
    self->tidy_bytes = stacks_bytes(&self->store);
    if (self->tidy_bytes > MATCHER_MAX_BYTES)
        stacks_fail(&self->store, STACKS_TOO_LARGE);
}

matcher *matcher_new(const grammar *rules) {
    matcher *self = calloc(1, sizeof *self);
    if (self && stacks_init(&self->store, rules)) {
        self->place = stacks_start(&self->store);
        tidy(self);
        if (self->store.fault != STACKS_NO_MEMORY)
            return self;
    }
    matcher_free(self);
    return NULL;
}

static stack_set place_after(matcher *self, const char *bytes, size_t length) {
    stack_set place = self->store.fault ? NO_STACKS : self->place;
    for (size_t i = 0; i < length && place != NO_STACKS; i++)
        place = stacks_step(&self->store, place, bytes[i], NULL);
    return place;
}

bool matcher_allows(matcher *self, const char *bytes, size_t length) {
    size_t before = self->store.work;
    bool allowed = place_after(self, bytes, length) != NO_STACKS;
    self->store.work -= MIN(self->store.work - before, FREE_QUESTION_WORK);
    tidy(self);
    return allowed;
}

bool matcher_advance(matcher *self, const char *bytes, size_t length) {
    self->store.work -= MIN(self->store.work, GRAMMAR_TOKEN_WORK);
    stack_set place = place_after(self, bytes, length);
    if (place != NO_STACKS)
        self->place = place;
    tidy(self);
    return place != NO_STACKS;
}

bool matcher_can_end(const matcher *self) {
    return !self->store.fault && self->store.sets[self->place].has_empty;
}

bool matcher_check(const matcher *self, brisk_error *error) {
    return stacks_check(&self->store, error);
}
