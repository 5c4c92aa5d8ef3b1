// An amount that threads take from and give back, without a lock.
#pragma once

#include <stdatomic.h>

#include "base/util.h"

typedef struct quota {
    int64_t limit;
    _Atomic int64_t used;
} quota;

static inline bool quota_is_spent(const quota *self) {
    return atomic_load(&self->used) >= self->limit;
}

// False, with nothing taken, if there is not that much left.
static inline bool quota_take(quota *self, int64_t amount) {
    int64_t used = atomic_load(&self->used);
    while (used + amount <= self->limit)
        if (atomic_compare_exchange_weak(&self->used, &used, used + amount))
            return true;
    return false;
}

// Gives back, or takes whatever the limit.
static inline void quota_adjust(quota *self, int64_t change) {
    atomic_fetch_add(&self->used, change);
}
