// A hash table from 64-bit keys to numbers, which is emptied in constant time. A zeroed one is
// empty.
#pragma once

#include "base/util.h"

enum { MEMO_ABSENT = -1 };

typedef struct memo_slot {
    uint64_t key;
    int32_t value;
    uint32_t age; // the slot is in use if this is one more than the table's
} memo_slot;

typedef struct memo {
    memo_slot *slots;
    size_t capacity;
    size_t count;
    uint32_t age;
} memo;

static inline uint64_t memo_key(int32_t high, int32_t low) {
    return (uint64_t)high << 32 | (uint32_t)low;
}

static inline size_t memo_bytes(const memo *self) {
    return self->capacity * sizeof *self->slots;
}

int32_t memo_get(const memo *self, uint64_t key);
// The key must be absent. False without memory.
bool memo_put(memo *self, uint64_t key, int32_t value);
void memo_clear(memo *self);
void memo_free(memo *self);
