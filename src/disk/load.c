// Bringing pages from disk into the pool, for a sequence that awaits them.
#include "disk/state.h"

static int32_t next_end(const disk_chain *chain, int32_t length) {
    return MIN(length + KV_PAGE_TOKENS, chain->saved_length);
}

// The scheduler has set pages aside for a running sequence, so loading them displaces nobody.
static bool choose_chain(disk_cache *self) {
    disk_chain *chain;
    TAILQ_FOREACH (chain, &self->chains, link)
        if (chain->line && chain->line->state == SEQUENCE_RUNNING && chain->line->awaited_length)
            break;
    self->loading = chain;
    if (!chain)
        return false;
    page_table empty = {.root = chain->root};
    int32_t known = cache_match(self->setup.pool, &empty, chain->tokens, chain->saved_length);
    self->asked_length = self->placed_length =
        known < chain->saved_length ? page_start_of(known) : known;
    return true;
}

static bool place_page(disk_cache *self, page_table *table, const parcel *item) {
    disk_chain *chain = self->loading;
    cache *pool = self->setup.pool;
    if (!item->found) {
        chain->saved_length = self->placed_length;
        chain->suspect = true;
        return false;
    }
    if (table->length < self->placed_length || cache_available_pages(pool) == 0)
        return false;
    self->placed_length = next_end(chain, self->placed_length);
    copy_list none = {0}; // a table of full pages needs no copy to grow
    cache_append(pool, table, chain->tokens, self->placed_length, &none);
    backend *device = self->setup.device;
    if (device->class->write_page(device, PAGE_FULL, table->runs[table->run_count - 1].page,
                                  item->page, NULL))
        return true;
    // That page now holds anything.
    cache_release(pool, table);
    cache_forget(pool);
    return false;
}

// Places the parcels that have come, starting with `first`. False if the load cannot go on.
static bool place_arrivals(disk_cache *self, const parcel *first) {
    page_table table = hold_start(self, self->loading, self->placed_length);
    const parcel *item = first;
    while (item && place_page(self, &table, item))
        item = courier_collect(self->reader);
    cache_release(self->setup.pool, &table);
    return !item;
}

static void ask_for_pages(disk_cache *self) {
    const disk_chain *chain = self->loading;
    parcel *item;
    while (self->asked_length < chain->saved_length && (item = courier_vacant(self->reader))) {
        self->asked_length = next_end(chain, self->asked_length);
        item->key = chain_page_key(chain, self->asked_length);
        courier_send(self->reader);
    }
}

bool disk_load(disk_cache *self) {
    while (!self->loading && !courier_is_idle(self->reader))
        if (!courier_collect(self->reader)) // for a load that was given up
            return true;
    if (!self->loading && !choose_chain(self))
        return false;
    const parcel *first = courier_collect(self->reader);
    bool going = !first || place_arrivals(self, first);
    if (going && self->placed_length < self->loading->saved_length) {
        ask_for_pages(self);
        return true;
    }
    self->loading->line->awaited_length = 0;
    self->loading = NULL;
    return false;
}
