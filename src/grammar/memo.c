#include "grammar/memo.h"

#include <stdlib.h>

#include "base/mix.h"

enum { FIRST_CAPACITY = 64 };

static bool is_used(const memo *self, const memo_slot *slot) {
    return slot->age == self->age + 1;
}

static memo_slot *slot_for(const memo *self, uint64_t key) {
    for (size_t at = mix_hash(0, key);; at++) {
        memo_slot *slot = &self->slots[at & (self->capacity - 1)];
        if (!is_used(self, slot) || slot->key == key)
            return slot;
    }
}

// Apart, or every put would pay for its registers.
static __attribute__((noinline)) bool grow(memo *self) {
    memo larger = *self;
    larger.capacity = MAX(2 * self->capacity, FIRST_CAPACITY);
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < self->capacity; i++)
        if (is_used(self, &self->slots[i]))
            *slot_for(&larger, self->slots[i].key) = self->slots[i];
    free(self->slots);
    *self = larger;
    return true;
}

int32_t memo_get(const memo *self, uint64_t key) {
    const memo_slot *slot = self->count > 0 ? slot_for(self, key) : NULL;
    return slot && is_used(self, slot) ? slot->value : MEMO_ABSENT;
}

bool memo_put(memo *self, uint64_t key, int32_t value) {
    if (2 * self->count >= self->capacity && !grow(self))
        return false;
    *slot_for(self, key) = (memo_slot){key, value, self->age + 1};
    self->count++;
    return true;
}

void memo_clear(memo *self) {
    self->count = 0;
    if (++self->age == UINT32_MAX)
        memo_free(self);
}

void memo_free(memo *self) {
    free(self->slots);
    *self = (memo){0};
}
