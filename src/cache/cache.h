// The pools of pages: who holds each, which to reuse and which to evict. It deals in integers; the
// keys, values and states themselves are the backend's. One thread owns a cache.
//
// Every token has a slot in a full page. With window pages or states too, a sequence can be resumed
// only where the window before that position, or a checkpoint of the state at it, is still there.
//
// Tokens enter the cache when a step is planned, ahead of their keys and values. So within a step
// every cache_reuse comes before any cache_append, and a step that fails needs a cache_forget.
//
// What a shifted table computes never enters the prefix index, so cache_reuse is always exact.
#pragma once

#include "cache/marks.h"
#include "cache/page_table.h"

typedef struct cache cache;

enum {
    // A cut leaves up to two pages' worth of unused slots: its gaps.
    CACHE_MAX_GAP_PAGES = 6,                    // after a splice
    CACHE_SPARE_RUNS = CACHE_MAX_GAP_PAGES + 2, // with those of cache_cut
    CACHE_MAX_CUT = 1 << 29,                    // in all, by cache_cut from one table
};

typedef struct page_counts {
    int32_t of[PAGE_KINDS];
} page_counts;

static inline void page_counts_add(page_counts *sum, page_counts more, int32_t times) {
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        sum->of[kind] += more.of[kind] * times;
}

static inline bool page_counts_fit(page_counts wanted, page_counts room) {
    bool fit = true;
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        fit &= wanted.of[kind] <= room.of[kind];
    return fit;
}

typedef struct cache_shape {
    page_counts pages;
    int32_t page_tokens;
    // With window pages.
    int32_t window;
    int32_t max_rows; // that a table gains in a step
} cache_shape;

// Its owner gives `items` room for two copies for each table that a step extends.
typedef struct copy_list {
    page_copy *items;
    int32_t count;
} copy_list;

cache *cache_new_shaped(const cache_shape *shape);
// With full pages alone.
cache *cache_new(int32_t page_count, int32_t page_tokens);
void cache_free(cache *pool);
const cache_shape *cache_shape_of(const cache *pool);

static inline bool cache_needs_marks(const cache *pool) {
    const page_counts *pages = &cache_shape_of(pool)->pages;
    return pages->of[PAGE_WINDOW] + pages->of[PAGE_STATE] > 0;
}

// The most pages that a shifted table of up to this many tokens ever needs at once.
int32_t cache_most_pages(int32_t tokens, int32_t page_tokens);
int32_t cache_most_window_pages(const cache_shape *shape, int32_t tokens);
// Pages that no table holds, whether empty or kept for reuse.
page_counts cache_available(const cache *pool);
int32_t cache_available_pages(const cache *pool); // the full ones
// How many of those it can take, beyond what it lets go of, to bring the table to `length` tokens.
page_counts cache_needs(const cache *pool, const page_table *table, int32_t length);

// ---- Growing. `tokens` is the whole sequence, and the table holds its start. ----

// How far the full pages have the first `length` tokens; never less than the table has.
int32_t cache_match(const cache *pool, const page_table *table, const int32_t *tokens,
                    int32_t length);
// The latest position up to there that has its window and its state too.
int32_t cache_resumable(const cache *pool, const page_table *table, const int32_t *tokens,
                        int32_t length);
// Extends the table that far.
void cache_reuse(cache *pool, page_table *table, const int32_t *tokens, int32_t length);
// Extends the table to `length` with slots for the next step to write, copying its last page if
// that goes on with other tokens. It stops short if a pool runs out.
void cache_append(cache *pool, page_table *table, const int32_t *tokens, int32_t length,
                  copy_list *copies);
// The same for one token that may be taken back, which so needs a state of its own. The pages must
// be available.
void cache_append_draft(cache *pool, page_table *table, const int32_t *tokens, copy_list *copies);
// Keeps the state at the table's end for reuse. Its next row will need another page.
void cache_checkpoint(cache *pool, const page_table *table, page_rank rank);
// The page with the state after so many tokens, from where the planned step starts to its end.
int32_t cache_state_at(const cache *pool, const page_table *table, int32_t length);

// ---- Between steps ----

// Undoes the drafts at the end of the step that has just run.
void cache_take_back(cache *pool, page_table *table, int32_t length);
// Lets go of the window pages and states that the table's next rows do not need.
void cache_settle(cache *pool, page_table *table, const mark_list *marks);
// Counts what is kept for the marks that the table has passed as just used.
void cache_refresh(cache *pool, const page_table *table, const mark_list *marks);
// Empties the table. Its pages stay reusable until they are evicted, the last ones first, and its
// state becomes a checkpoint. Of two equal pages only one stays, and the memory at `runs` is left
// naming those.
void cache_release(cache *pool, page_table *table);
// Evicts every page that no table holds.
void cache_forget(cache *pool);

// For pages that come from elsewhere than a step. The table holds only full pages, and is then
// released.
void cache_reuse_full(cache *pool, page_table *table, const int32_t *tokens, int32_t length);
// The page for the caller to write at once, that ends at `end`: the table's next full one, or one
// of another kind within it. NO_PAGE if none is available, or if the other kind is there already.
int32_t cache_add_page(cache *pool, page_table *table, const int32_t *tokens, page_kind kind,
                       int32_t end);

// A written slot keeps its keys and values until its full page changes, which the clock counts.
int64_t cache_clock(const cache *pool);
int64_t cache_page_changed_at(const cache *pool, int32_t page);

// ---- Cuts. They refuse, and do nothing, if the tokens cannot move or their window is gone. ----

// No token can be taken out of a recurrent state.
bool cache_can_move(const cache *pool, const page_table *table);
// Leaves tokens out of a table that is computed to its end. `from` is the same each time. The pages
// let go stay reusable only if they were taken by `kept_until` on the cache's clock, so that a long
// reply does not push everything else out.
bool cache_cut(cache *pool, page_table *table, int32_t from, int32_t count, int64_t kept_until);
// Makes the table hold what a cut leaves of another, whose full pages there must be unchanged. It
// also refuses if that has more than so many pages of gaps, or has moved too far.
bool cache_splice(cache *pool, page_table *table, const page_table *source, table_cut cut,
                  int32_t gap_pages);
