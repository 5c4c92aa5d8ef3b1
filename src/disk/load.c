// Bringing pages from disk into the pool, for a sequence that awaits them.
#include "disk/state.h"

// The piece that follows so many tokens of full pages.
static piece piece_after_pages(const disk_cache *self, int32_t length) {
    int32_t stop = self->loading->load_length;
    return length < stop ? (piece){PAGE_FULL, MIN(page_start_of(length) + KV_PAGE_TOKENS, stop)}
                         : stop_next_piece(&self->shape, stop, (piece){PAGE_FULL, stop});
}

static piece piece_after(const disk_cache *self, piece part) {
    return part.kind == PAGE_FULL ? piece_after_pages(self, part.end)
                                  : stop_next_piece(&self->shape, self->loading->load_length, part);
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
    int32_t stop = chain->load_length;
    self->to_ask = self->to_place =
        resumable_length(self, chain, stop) == stop
            ? (piece){PAGE_KINDS}
            : piece_after_pages(self, cache_match(self->setup.pool, &empty, chain->tokens, stop));
    return true;
}

// The tokens of full pages that must be in the pool for the next piece to be placed.
static int32_t length_before_next(const disk_cache *self) {
    return self->to_place.kind == PAGE_FULL ? page_start_of(self->to_place.end - 1)
                                            : self->loading->load_length;
}

// What is computed instead is saved again.
static void note_missing(const disk_cache *self, disk_chain *chain, piece part) {
    if (part.kind == PAGE_FULL)
        chain->saved_length = page_start_of(part.end - 1);
    chain->suspect = true;
    if (!has_stops(self))
        return;
    marks_add(&chain->line->marks, chain->load_length);
    marks_add(&chain->stops, chain->load_length);
    chain->next_piece.end = chain->window_saved = 0;
}

static bool place_piece(disk_cache *self, page_table *table, const parcel *item) {
    cache *pool = self->setup.pool;
    piece part = self->to_place;
    if (!item->found) {
        note_missing(self, self->loading, part);
        return false;
    }
    if (table->length < length_before_next(self) || cache_available(pool).of[part.kind] == 0)
        return false;
    self->to_place = piece_after(self, part);
    int32_t page = cache_add_page(pool, table, self->loading->tokens, part.kind, part.end);
    backend *device = self->setup.device;
    if (page == NO_PAGE || device->class->write_page(device, part.kind, page, item->page, NULL))
        return true;
    // That page now holds anything.
    cache_release(pool, table);
    cache_forget(pool);
    return false;
}

// Places the parcels that have come, starting with `first`. False if the load cannot go on.
static bool place_arrivals(disk_cache *self, const parcel *first) {
    page_table table = hold_start(self, self->loading, length_before_next(self));
    const parcel *item = first;
    while (item && place_piece(self, &table, item))
        item = courier_collect(self->reader);
    cache_release(self->setup.pool, &table);
    return !item;
}

static void ask_for_pieces(disk_cache *self) {
    parcel *item;
    while (self->to_ask.kind != PAGE_KINDS &&
           (item = courier_vacant(self->reader, self->sizes[self->to_ask.kind]))) {
        item->key = chain_key(self->loading, self->to_ask);
        courier_send(self->reader);
        self->to_ask = piece_after(self, self->to_ask);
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
    if (going && self->to_place.kind != PAGE_KINDS) {
        ask_for_pieces(self);
        return true;
    }
    self->loading->line->awaited_length = 0;
    self->loading = NULL;
    return false;
}
