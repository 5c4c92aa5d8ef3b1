// What the disk cache's files share.
#pragma once

#include "disk/courier.h"
#include "disk/disk_cache.h"

struct disk_cache {
    // Fixed once started.
    shelf *store;
    int64_t cap;
    uint64_t bytes_at_start;
    disk_cache_setup setup;
    disk_key identity;
    size_t page_size;

    // The step thread's own.
    courier *reader;
    courier *writer;
    kv_run *runs;                    // for the one table held at a time
    TAILQ_HEAD(, disk_chain) chains; // oldest first
    int32_t left_count;              // of chains whose requests have ended
    // Chains load one at a time, so those with one prefix read it once.
    disk_chain *loading;
    int32_t asked_length;  // of it, that is in the pool or sent for
    int32_t placed_length; // that is in the pool
};

// As much of the chain's start as the pool has exactly, to be released before the next step.
static inline page_table hold_start(disk_cache *self, const disk_chain *chain, int32_t length) {
    page_table table = {.runs = self->runs, .root = chain->root};
    cache_reuse(self->setup.pool, &table, chain->tokens, length);
    return table;
}

// load.c. Returns whether it is waiting for the reader.
bool disk_load(disk_cache *self);
// save.c
void disk_save(disk_cache *self);
