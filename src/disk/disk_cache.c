#include "disk/disk_cache.h"

#include <inttypes.h>
#include <stdlib.h>

#include "disk/identity.h"
#include "disk/state.h"

enum {
    MIN_PARTIAL_TOKENS = 16, // fewer are not worth a whole page's room
    MIN_STOP_TOKENS = 8,     // the same for a stop, beyond the one before
};

// ---- Chains ----

static bool is_on_disk(const disk_cache *self, const disk_chain *chain, piece part) {
    disk_key key = chain_key(chain, part);
    return shelf_touch(self->store, &key, self->sizes[part.kind], chain_page_used(chain, part.end));
}

static int32_t full_pages_on_disk(const disk_cache *self, const disk_chain *chain) {
    int32_t end = KV_PAGE_TOKENS;
    while (end <= chain->length && is_on_disk(self, chain, (piece){PAGE_FULL, end}))
        end += KV_PAGE_TOKENS;
    return end - KV_PAGE_TOKENS;
}

// Without windows or states, a stop is just its partial page.
static bool stop_is_on_disk(const disk_cache *self, const disk_chain *chain, int32_t stop) {
    piece part = stop_first_piece(&self->shape, stop);
    while (part.kind != PAGE_KINDS && is_on_disk(self, chain, part))
        part = stop_next_piece(&self->shape, stop, part);
    return part.kind == PAGE_KINDS;
}

// The last that is within `most` tokens and follows the full pages on disk, or 0.
static int32_t last_stop_on_disk(const disk_cache *self, const disk_chain *chain, int32_t most) {
    for (int32_t stop = MIN(chain->saved_length + KV_PAGE_TOKENS - 1, most); stop >= KV_PAGE_TOKENS;
         stop--)
        if (stop_is_on_disk(self, chain, stop))
            return stop;
    return 0;
}

static void look_up_pages(const disk_cache *self, disk_chain *chain) {
    chain->load_length = chain->saved_length = last_stop_on_disk(self, chain, chain->length);
    int32_t last_start = page_start_of(chain->length);
    if (last_start > 0 &&
        chain->length - MAX(last_start, chain->saved_length) >= MIN_PARTIAL_TOKENS)
        chain->partial_end = chain->length;
}

// Where the prompt parts from the pages on disk is a mark too.
static void look_up_stops(const disk_cache *self, disk_chain *chain, mark_list *marks) {
    chain->load_length = last_stop_on_disk(self, chain, chain->length - 1);
    if (chain->saved_length >= chain->load_length + KV_PAGE_TOKENS &&
        chain->saved_length + KV_PAGE_TOKENS <= chain->length)
        marks_add(marks, chain->saved_length);
    for (int32_t i = 0, least = KV_PAGE_TOKENS; i < marks->count; i++) {
        int32_t stop = marks->positions[i];
        if (stop < least)
            continue;
        least = stop + MIN_STOP_TOKENS;
        if (!stop_is_on_disk(self, chain, stop))
            marks_add(&chain->stops, stop);
    }
}

disk_chain *disk_cache_look_up(const disk_cache *self, sequence *line) {
    disk_chain *chain = chain_new(&self->identity, line->table.root, line->tokens, line->length);
    if (!chain)
        return NULL;
    chain->line = line;
    chain->saved_length = full_pages_on_disk(self, chain);
    if (has_stops(self))
        look_up_stops(self, chain, &line->marks);
    else
        look_up_pages(self, chain);
    if (!line->recompute)
        line->awaited_length = MIN(chain->load_length, line->length - 1);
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
    int32_t prompt_length = chain->length;
    chain_extend(chain, chain->line->tokens, chain->line->length);
    int32_t end = has_stops(self) ? resumable_length(self, chain, chain->length) : 0;
    if (end >= MAX(prompt_length + MIN_STOP_TOKENS, KV_PAGE_TOKENS))
        marks_add(&chain->stops, end);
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
    const size_t *sizes = self->sizes;
    uint64_t least = shelf_least_cap(sizes[PAGE_FULL] + sizes[PAGE_WINDOW] + sizes[PAGE_STATE]);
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
    self->shape = *cache_shape_of(setup->pool);
    memcpy(self->sizes, memory.page, sizeof self->sizes);
    if (!check_cap(self, error))
        return false;
    self->bytes_at_start = shelf_trim(self->store);
    self->identity =
        identity_key(self->store, setup->files, setup->forward, setup->device, setup->config);
    if (setup->tower)
        identity_add_plan(&self->identity, self->store, setup->tower_files, setup->tower,
                          setup->tower_device);
    // Which layers a full page has depends on whether there are window pages.
    self->identity = disk_key_after(&self->identity, self->sizes, sizeof self->sizes);
    courier_config config = {self->store, MAX(self->sizes[PAGE_FULL], self->sizes[PAGE_WINDOW]),
                             self->sizes[PAGE_STATE], setup->wake, setup->user};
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
