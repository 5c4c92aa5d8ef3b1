#include "disk/disk_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "disk/identity.h"
#include "disk/state.h"

enum { MIN_PARTIAL_TOKENS = 16 }; // fewer are not worth a whole page's room

// ---- Chains ----

static bool is_on_disk(const disk_cache *self, const disk_chain *chain, int32_t end) {
    disk_key key = chain_page_key(chain, end);
    return shelf_touch(self->store, &key, self->page_size, chain_page_used(chain, end));
}

// Full pages as far as they go, and then the longest partial one.
static int32_t length_on_disk(const disk_cache *self, const disk_chain *chain) {
    int32_t full = 0;
    while (full + KV_PAGE_TOKENS <= chain->length && is_on_disk(self, chain, full + KV_PAGE_TOKENS))
        full += KV_PAGE_TOKENS;
    int32_t end = full > 0 ? MIN(full + KV_PAGE_TOKENS - 1, chain->length) : 0;
    while (end > full && !is_on_disk(self, chain, end))
        end--;
    return end;
}

disk_chain *disk_cache_look_up(const disk_cache *self, sequence *line) {
    disk_chain *chain = chain_new(&self->identity, line->table.root, line->tokens, line->length);
    if (!chain)
        return NULL;
    chain->line = line;
    chain->saved_length = length_on_disk(self, chain);
    int32_t last_start = page_start_of(line->length);
    if (last_start > 0 && line->length - MAX(last_start, chain->saved_length) >= MIN_PARTIAL_TOKENS)
        chain->partial_end = line->length;
    if (!line->recompute)
        line->awaited_length = MIN(chain->saved_length, line->length - 1);
    return chain;
}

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
    self->left_count++;
}

bool disk_cache_work(disk_cache *self) {
    bool waiting = disk_load(self);
    disk_save(self);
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
    self->page_size = memory.page[PAGE_FULL];
    if (!check_cap(self, error))
        return false;
    self->bytes_at_start = shelf_trim(self->store);
    self->identity =
        identity_key(self->store, setup->files, setup->forward, setup->device, setup->config);
    if (setup->tower)
        identity_add_plan(&self->identity, self->store, setup->tower_files, setup->tower,
                          setup->tower_device);
    courier_config config = {self->store, self->page_size, setup->wake, setup->user};
    self->runs = calloc(setup->config->kv_pages, sizeof *self->runs);
    return (self->runs || error_no_memory(error)) &&
           (self->reader = courier_start(COURIER_READS, &config, error)) &&
           (self->writer = courier_start(COURIER_WRITES, &config, error));
}

void disk_cache_stop(disk_cache *self) {
    while (self->left_count > 0) {
        courier_wait(self->writer);
        disk_save(self);
    }
    courier_stop(self->reader);
    courier_stop(self->writer);
    free(self->runs);
    self->reader = self->writer = NULL; // it may be started again, on another backend
    self->runs = NULL;
}
