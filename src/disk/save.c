// Sending pages from the pool to disk. Those that the writer has no room for wait in the pool.
#include "disk/state.h"

enum { MAX_LEFT_CHAINS = 256 }; // waiting for a slow disk; the oldest are given up

static int32_t next_end(const disk_chain *chain) {
    int32_t full_end = page_start_of(chain->saved_length) + KV_PAGE_TOKENS;
    return chain->partial_end > chain->saved_length ? MIN(chain->partial_end, full_end) : full_end;
}

static bool send_page(disk_cache *self, disk_chain *chain, const page_table *table, parcel *item) {
    int32_t end = next_end(chain);
    int32_t start = page_start_of(end - 1);
    backend *device = self->setup.device;
    if (table->length < end ||
        !device->class->read_page(device, PAGE_FULL, table->runs[start / KV_PAGE_TOKENS].page,
                                  end - start, item->page, NULL))
        return false;
    item->key = chain_page_key(chain, end);
    item->used = chain_page_used(chain, end);
    item->replace = chain->suspect;
    courier_send(self->writer);
    chain->saved_length = end;
    return true;
}

static void save_chain(disk_cache *self, disk_chain *chain) {
    int32_t goal = chain->line ? MIN(chain->length, chain->line->table.length) : chain->length;
    if (chain == self->loading || next_end(chain) > goal || !courier_vacant(self->writer))
        return;
    page_table table = hold_start(self, chain, goal);
    for (parcel *item; next_end(chain) <= goal && (item = courier_vacant(self->writer));) {
        // What the pool lacks was evicted, shifted or never computed, and the chain ends there.
        if (!send_page(self, chain, &table, item))
            goal = chain->length = chain->saved_length;
    }
    cache_release(self->setup.pool, &table);
}

void disk_save(disk_cache *self) {
    while (courier_collect(self->writer))
        continue;
    for (disk_chain *next, *chain = TAILQ_FIRST(&self->chains); chain; chain = next) {
        next = TAILQ_NEXT(chain, link);
        save_chain(self, chain);
        bool done = next_end(chain) > chain->length;
        if (chain->line || !(done || self->left_count > MAX_LEFT_CHAINS))
            continue;
        TAILQ_REMOVE(&self->chains, chain, link);
        self->left_count--;
        chain_free(chain);
    }
}
