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
    cache_shape shape;
    size_t sizes[PAGE_KINDS];

    // The step thread's own.
    courier *reader;
    courier *writer;
    kv_run *runs;                    // for the one table held at a time
    TAILQ_HEAD(, disk_chain) chains; // oldest first
    int32_t left_count;              // of chains whose requests have ended
    // Chains load one at a time, so those with one prefix read it once.
    disk_chain *loading;
    piece to_ask;   // the next of it to send for
    piece to_place; // the next to arrive
};

static inline bool has_stops(const disk_cache *self) {
    return self->shape.pages.of[PAGE_WINDOW] + self->shape.pages.of[PAGE_STATE] > 0;
}

// As much of the chain's start as the full pages have exactly, to be released before the next step.
static inline page_table hold_start(disk_cache *self, const disk_chain *chain, int32_t length) {
    page_table table = {.runs = self->runs, .root = chain->root};
    cache_reuse_full(self->setup.pool, &table, chain->tokens, length);
    return table;
}

// Where the pool could resume the chain's first `length` tokens from.
static inline int32_t resumable_length(const disk_cache *self, const disk_chain *chain,
                                       int32_t length) {
    return cache_resumable(self->setup.pool, &(page_table){.root = chain->root}, chain->tokens,
                           length);
}

// load.c. Returns whether it is waiting for the reader.
bool disk_load(disk_cache *self);
// save.c
void disk_save(disk_cache *self);
