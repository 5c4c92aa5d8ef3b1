// What the cache's files share. Window pages and checkpoints are indexed under the prefix ids of
// the full pages, so they serve whichever full pages have the same history.
#pragma once

#include "cache/cache.h"
#include "cache/page_pool.h"

// The window page that was last written along with a full page.
typedef struct partner {
    int32_t page;
    int64_t changed_at;
} partner;

// How a state page came to follow another, until its table is settled.
typedef struct state_link {
    int32_t earlier; // which the table still holds, or NO_PAGE
    int32_t since;   // the table's length at the time
} state_link;

struct cache {
    cache_shape shape;
    page_pool full;
    page_pool windows;
    page_pool states;
    partner *partners; // for each full page
    state_link *links; // for each state
    kv_run *cut_runs;  // scratch
};

static inline bool has_windows(const cache *pool) {
    return pool->windows.page_count > 0;
}

static inline bool has_states(const cache *pool) {
    return pool->states.page_count > 0;
}

// The room left in the table's last page.
static inline int32_t open_slots(const cache *pool, const page_table *table) {
    return table->run_count > 0 ? pool->shape.page_tokens - run_end(page_table_last(table)) : 0;
}

// The history that an exact table's next page, or its open one, follows.
static inline prefix_id closed_prefix(const cache *pool, const page_table *table) {
    int32_t full_runs = table->shifted ? 0 : table->length / pool->shape.page_tokens;
    return full_runs ? prefix_index_after(pool->full.index, table->runs[full_runs - 1].page)
                     : table->root;
}

// The page of another pool for the most of a full page's first `slots`, which must be indexed.
static inline page_match find_alike(const cache *pool, const page_pool *among, int32_t page,
                                    int32_t slots) {
    return prefix_index_find(among->index, prefix_index_before(pool->full.index, page),
                             prefix_index_tokens(pool->full.index, page), slots);
}

// Indexes an empty page of another pool as a full page's first `slots`.
static inline void index_alike(cache *pool, page_pool *among, int32_t own, int32_t page,
                               int32_t slots) {
    prefix_index_begin(among->index, own, prefix_index_before(pool->full.index, page));
    page_pool_fill(among, own, prefix_index_tokens(pool->full.index, page), slots);
}

// ---- windows.c; each does nothing if there are no window pages ----

// Finds a page for each run in the table's window that has none, and forgets those of the runs
// behind it. It holds none of them. False if one is gone.
bool windows_find(const cache *pool, page_table *table);
void windows_hold(cache *pool, const page_table *table);
// Holds the pages for the runs that an exact table has just reused.
void windows_reuse(cache *pool, page_table *table);
void windows_slide(cache *pool, page_table *table, const mark_list *marks);
void windows_refresh(cache *pool, const page_table *table, int32_t position);
void windows_drop(cache *pool, page_table *table, page_rank rank);

// ---- checkpoints.c; likewise, if there are no states ----

static inline bool is_checkpoint(const cache *pool, int32_t state) {
    return pool->states.pages[state].filled > 0;
}

// Whether the table's next row needs another page than the one that it has.
static inline bool states_need_page(const cache *pool, const page_table *table) {
    return has_states(pool) && (!table->has_state || is_checkpoint(pool, table->state));
}

void states_take(cache *pool, page_table *table);
// Holds the checkpoint at the end of an exact table.
void states_reuse(cache *pool, page_table *table);
// Goes back to the state at the table's length, and lets go of all the others.
void states_settle(cache *pool, page_table *table);
void states_refresh(cache *pool, const page_table *table, int32_t position);
void states_drop(cache *pool, page_table *table);
