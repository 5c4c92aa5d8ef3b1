// Sending pages from the pool to disk. Those that the writer has no room for wait in the pool.
#include "disk/state.h"

enum { MAX_LEFT_CHAINS = 256 }; // waiting for a slow disk; the oldest are given up

static int32_t next_end(const disk_chain *chain) {
    int32_t full_end = page_start_of(chain->saved_length) + KV_PAGE_TOKENS;
    return chain->partial_end > chain->saved_length ? MIN(chain->partial_end, full_end) : full_end;
}

static int32_t page_for(const page_table *table, piece part) {
    const kv_run *run = &table->runs[(part.end - 1) / KV_PAGE_TOKENS];
    return part.kind == PAGE_FULL     ? run->page
           : part.kind == PAGE_WINDOW ? run->window_page
                                      : table->state;
}

static bool send_piece(disk_cache *self, const disk_chain *chain, const page_table *table,
                       piece part, parcel *item) {
    backend *device = self->setup.device;
    if (table->length < part.end ||
        !device->class->read_page(device, part.kind, page_for(table, part),
                                  part.end - page_start_of(part.end - 1), item->page, NULL))
        return false;
    item->key = chain_key(chain, part);
    item->used = chain_page_used(chain, part.end);
    item->replace = chain->suspect;
    courier_send(self->writer);
    return true;
}

static int32_t computed_length(const disk_chain *chain) {
    return chain->line ? MIN(chain->length, chain->line->table.length) : chain->length;
}

static void save_pages(disk_cache *self, disk_chain *chain) {
    int32_t goal = computed_length(chain);
    size_t size = self->sizes[PAGE_FULL];
    if (next_end(chain) > goal || !courier_vacant(self->writer, size))
        return;
    page_table table = hold_start(self, chain, goal);
    for (parcel *item; next_end(chain) <= goal && (item = courier_vacant(self->writer, size));) {
        // What the pool lacks was evicted, shifted or never computed, and the chain ends there.
        if (send_piece(self, chain, &table, (piece){PAGE_FULL, next_end(chain)}, item))
            chain->saved_length = next_end(chain);
        else
            goal = chain->length = chain->saved_length;
    }
    cache_release(self->setup.pool, &table);
}

// Sends as many of the stop's pieces as the writer has room for. False if the pool lacks them.
static bool send_stop(disk_cache *self, disk_chain *chain, int32_t stop) {
    if (stop > chain->length || resumable_length(self, chain, stop) < stop)
        return false;
    page_table table = {.runs = self->runs, .root = chain->root};
    cache_reuse(self->setup.pool, &table, chain->tokens, stop);
    bool sound = true;
    for (piece *part = &chain->next_piece; sound && part->kind != PAGE_KINDS;
         *part = stop_next_piece(&self->shape, stop, *part)) {
        if (part->kind == PAGE_WINDOW && part->end <= page_start_of(chain->window_saved))
            continue;
        parcel *item = courier_vacant(self->writer, self->sizes[part->kind]);
        if (!item)
            break;
        sound = send_piece(self, chain, &table, *part, item);
    }
    cache_release(self->setup.pool, &table);
    return sound;
}

// Returns whether it is done with the first stop, by saving it or giving it up.
static bool save_stop(disk_cache *self, disk_chain *chain) {
    int32_t stop = chain->stops.positions[0];
    if (chain->line && stop > computed_length(chain))
        return false;
    if (chain->next_piece.end == 0)
        chain->next_piece = stop_first_piece(&self->shape, stop);
    if (!courier_vacant(self->writer, self->sizes[chain->next_piece.kind]))
        return false;
    bool sound = send_stop(self, chain, stop);
    if (sound && chain->next_piece.kind != PAGE_KINDS)
        return false;
    chain->window_saved = sound ? stop : 0;
    chain->next_piece.end = 0;
    marks_remove_first(&chain->stops);
    return true;
}

static void save_chain(disk_cache *self, disk_chain *chain) {
    if (chain == self->loading)
        return;
    save_pages(self, chain);
    while (chain->stops.count > 0 && save_stop(self, chain))
        continue;
}

void disk_save(disk_cache *self) {
    while (courier_collect(self->writer))
        continue;
    for (disk_chain *next, *chain = TAILQ_FIRST(&self->chains); chain; chain = next) {
        next = TAILQ_NEXT(chain, link);
        save_chain(self, chain);
        bool done = next_end(chain) > chain->length && chain->stops.count == 0;
        if (chain->line || !(done || self->left_count > MAX_LEFT_CHAINS))
            continue;
        TAILQ_REMOVE(&self->chains, chain, link);
        self->left_count--;
        chain_free(chain);
    }
}
