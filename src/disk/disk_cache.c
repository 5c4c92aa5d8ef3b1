#include "disk/disk_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "disk/courier.h"
#include "disk/identity.h"

enum { MAX_LEFT_CHAINS = 256 }; // waiting for a slow disk; later ones are not saved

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
    int32_t left_count;
    // Chains load one at a time, so those with one prefix read it once.
    disk_chain *loading;
    int32_t asked_count;  // of its pages, from the first, that are in the pool or sent for
    int32_t placed_count; // that are in the pool
};

// As much of the chain's first pages as the pool has exactly, to be released before the next step.
static page_table hold_pages(disk_cache *self, const disk_chain *chain, int32_t count) {
    page_table table = {.runs = self->runs, .root = chain->root};
    cache_reuse(self->setup.pool, &table, chain->tokens, count * KV_PAGE_TOKENS);
    return table;
}

// ---- Loading ----

disk_chain *disk_cache_look_up(const disk_cache *self, sequence *line) {
    disk_chain *chain = chain_new(&self->identity, line->table.root, line->tokens, line->length);
    if (!chain)
        return NULL;
    int32_t page = 0;
    while (page < chain->page_count && shelf_touch(self->store, &chain->keys[page], self->page_size,
                                                   chain_page_used(chain, page)))
        page++;
    chain->line = line;
    chain->saved_count = page;
    line->awaited_length = line->recompute ? 0 : MIN(page * KV_PAGE_TOKENS, line->length - 1);
    return chain;
}

// The scheduler has set pages aside for a running sequence, so loading them displaces nobody.
static bool choose_load(disk_cache *self) {
    disk_chain *chain;
    TAILQ_FOREACH (chain, &self->chains, link)
        if (chain->line && chain->line->state == SEQUENCE_RUNNING && chain->line->awaited_length)
            break;
    self->loading = chain;
    if (!chain)
        return false;
    page_table empty = {.root = chain->root};
    int32_t known =
        cache_match(self->setup.pool, &empty, chain->tokens, chain->saved_count * KV_PAGE_TOKENS);
    self->asked_count = self->placed_count = known / KV_PAGE_TOKENS;
    return true;
}

static bool place_page(disk_cache *self, page_table *table, const parcel *item) {
    disk_chain *chain = self->loading;
    if (!item->found) {
        chain->saved_count = self->placed_count;
        chain->suspect = true;
        return false;
    }
    if (table->length < self->placed_count * KV_PAGE_TOKENS ||
        cache_available_pages(self->setup.pool) == 0)
        return false;
    copy_list none = {0};
    cache_append(self->setup.pool, table, chain->tokens, table->length + KV_PAGE_TOKENS, &none);
    backend *device = self->setup.device;
    if (device->class->write_page(device, table->runs[self->placed_count++].page, item->page, NULL))
        return true;
    // That page now holds anything.
    cache_release(self->setup.pool, table);
    cache_forget(self->setup.pool);
    return false;
}

// Places the parcels that have come, starting with `first`. False if the load cannot go on.
static bool place_arrivals(disk_cache *self, const parcel *first) {
    page_table table = hold_pages(self, self->loading, self->placed_count);
    const parcel *item = first;
    while (item && place_page(self, &table, item))
        item = courier_collect(self->reader);
    cache_release(self->setup.pool, &table);
    return !item;
}

static void ask_for_pages(disk_cache *self) {
    const disk_chain *chain = self->loading;
    for (parcel *item;
         self->asked_count < chain->saved_count && (item = courier_vacant(self->reader));) {
        item->key = chain->keys[self->asked_count++];
        courier_send(self->reader);
    }
}

// Returns whether it is waiting for the reader.
static bool load(disk_cache *self) {
    while (!self->loading && !courier_is_idle(self->reader))
        if (!courier_collect(self->reader)) // for a load that was given up
            return true;
    if (!self->loading && !choose_load(self))
        return false;
    const parcel *first = courier_collect(self->reader);
    bool going = !first || place_arrivals(self, first);
    if (going && self->placed_count < self->loading->saved_count) {
        ask_for_pages(self);
        return true;
    }
    self->loading->line->awaited_length = 0;
    self->loading = NULL;
    return false;
}

// ---- Saving ----

static void save_chain(disk_cache *self, disk_chain *chain) {
    int32_t goal = chain->page_count;
    if (chain->line)
        goal = chain == self->loading ? 0 : MIN(goal, chain->line->table.length / KV_PAGE_TOKENS);
    if (chain->saved_count >= goal || !courier_vacant(self->writer))
        return;
    page_table table = hold_pages(self, chain, goal);
    backend *device = self->setup.device;
    for (parcel *item; chain->saved_count < goal && (item = courier_vacant(self->writer));) {
        int32_t page = chain->saved_count;
        // What the pool lacks was evicted, shifted or never computed, and the chain ends there.
        if (page >= table.length / KV_PAGE_TOKENS ||
            !device->class->read_page(device, table.runs[page].page, item->page, NULL)) {
            chain->page_count = page;
            break;
        }
        item->key = chain->keys[page];
        item->used = chain_page_used(chain, page);
        item->replace = chain->suspect;
        courier_send(self->writer);
        chain->saved_count++;
    }
    cache_release(self->setup.pool, &table);
}

static void drop_chain(disk_cache *self, disk_chain *chain) {
    TAILQ_REMOVE(&self->chains, chain, link);
    self->left_count--;
    chain_free(chain);
}

static void save(disk_cache *self) {
    while (courier_collect(self->writer))
        continue;
    for (disk_chain *chain = TAILQ_FIRST(&self->chains), *next; chain; chain = next) {
        next = TAILQ_NEXT(chain, link);
        save_chain(self, chain);
        if (!chain->line && chain->saved_count >= chain->page_count)
            drop_chain(self, chain);
    }
}

// ---- Chains ----

void disk_cache_follow(disk_cache *self, disk_chain *chain) {
    if (!chain->followed)
        TAILQ_INSERT_TAIL(&self->chains, chain, link);
    chain->followed = true;
}

void disk_cache_leave(disk_cache *self, disk_chain *chain) {
    if (self->loading == chain)
        self->loading = NULL;
    chain_extend(chain, chain->line->tokens, chain->line->length);
    chain->line = NULL;
    if (++self->left_count > MAX_LEFT_CHAINS)
        drop_chain(self, chain);
}

bool disk_cache_work(disk_cache *self) {
    bool waiting = load(self);
    save(self);
    return waiting;
}

// ---- Starting and stopping ----

disk_cache *disk_cache_open(const char *directory, int64_t cap, brisk_error *error) {
    disk_cache *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    *self = (disk_cache){.store = shelf_open(directory, cap, error), .cap = cap};
    TAILQ_INIT(&self->chains);
    if (self->store)
        return self;
    error_prefix(error, "the cache directory is unusable");
    free(self);
    return NULL;
}

void disk_cache_close(disk_cache *self) {
    if (!self)
        return;
    shelf_close(self->store);
    free(self);
}

uint64_t disk_cache_bytes_at_start(const disk_cache *self) {
    return self->bytes_at_start;
}

// Before anything is evicted, so that a mistyped size costs nothing.
static bool check_cap(const disk_cache *self, brisk_error *error) {
    uint64_t least = shelf_least_cap(self->page_size);
    return (uint64_t)self->cap >= least ||
           error_field(error, "cache_dir_bytes",
                       "a cache directory of %" PRId64 " bytes has no room for this model's "
                       "pages, which take %" PRIu64 " KiB for %d tokens; give it a larger size",
                       self->cap, least >> 10, KV_PAGE_TOKENS);
}

bool disk_cache_start(disk_cache *self, const disk_cache_setup *setup, brisk_error *error) {
    backend_memory memory;
    if (!setup->device->class->estimate(setup->forward, setup->config, &memory, error))
        return false;
    self->setup = *setup;
    self->page_size = memory.kv_page;
    if (!check_cap(self, error))
        return false;
    self->bytes_at_start = shelf_trim(self->store);
    self->identity =
        identity_key(self->store, setup->files, setup->forward, setup->device, setup->config);
    courier_config config = {self->store, self->page_size, setup->wake, setup->user};
    self->runs = calloc(setup->config->kv_pages, sizeof *self->runs);
    return (self->runs || error_no_memory(error)) &&
           (self->reader = courier_start(COURIER_READS, &config, error)) &&
           (self->writer = courier_start(COURIER_WRITES, &config, error));
}

void disk_cache_stop(disk_cache *self) {
    while (self->left_count > 0) {
        courier_wait(self->writer);
        save(self);
    }
    courier_stop(self->reader);
    courier_stop(self->writer);
    free(self->runs);
}
