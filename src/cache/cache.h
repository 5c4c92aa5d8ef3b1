// The pool of KV pages: who holds each, which to reuse and which to evict. It deals in integers;
// the keys and values themselves are the backend's. One thread owns a cache.
//
// Tokens enter the cache when a step is planned, ahead of their keys and values. So within a step
// every cache_reuse comes before any cache_append, and a step that fails needs a cache_forget.
//
// What a shifted table computes never enters the prefix index, so cache_reuse is always exact.
#pragma once

#include "cache/page_table.h"

typedef struct cache cache;

enum {
    // A cut leaves up to two pages' worth of unused slots: its gaps.
    CACHE_MAX_GAP_PAGES = 6,                    // after a splice
    CACHE_SPARE_RUNS = CACHE_MAX_GAP_PAGES + 2, // with those of cache_cut
    CACHE_MAX_CUT = 1 << 29,                    // in all, by cache_cut from one table
};

// Its owner gives `items` room for one copy for each table that a step extends.
typedef struct copy_list {
    page_copy *items;
    int32_t count;
} copy_list;

cache *cache_new(int32_t page_count, int32_t page_tokens);
void cache_free(cache *pool);

int32_t cache_page_tokens(const cache *pool);
// The most pages that a shifted table of up to this many tokens ever needs at once.
int32_t cache_most_pages(int32_t tokens, int32_t page_tokens);
// Pages that no table holds, whether empty or kept for reuse.
int32_t cache_available_pages(const cache *pool);
// How many of those it can take to bring the table to `length` tokens.
int32_t cache_pages_needed(const cache *pool, const page_table *table, int32_t length);

// In the next three, tokens is the whole sequence, and the table holds its start.

// How far the cache has the first `length` tokens; never less than the table has.
int32_t cache_match(const cache *pool, const page_table *table, const int32_t *tokens,
                    int32_t length);
// Extends the table that far.
void cache_reuse(cache *pool, page_table *table, const int32_t *tokens, int32_t length);
// Extends the table to `length` with slots for the next step to write, copying its last page if
// that goes on with other tokens. It stops short if the pool runs out.
void cache_append(cache *pool, page_table *table, const int32_t *tokens, int32_t length,
                  copy_list *copies);

// Undoes the end of the appends for the step that has just run.
void cache_take_back(cache *pool, page_table *table, int32_t length);

// Leaves tokens out of a table that is computed to its end. `from` is the same each time. The pages
// let go stay reusable only if they were taken by `kept_until` on the cache's clock, so that a long
// reply does not push everything else out.
void cache_cut(cache *pool, page_table *table, int32_t from, int32_t count, int64_t kept_until);
// Makes the table hold what a cut leaves of another, whose pages there must be unchanged. It
// refuses, and does nothing, if that has more than so many pages of gaps or has moved too far.
bool cache_splice(cache *pool, page_table *table, const page_table *source, table_cut cut,
                  int32_t gap_pages);

// A written slot keeps its keys and values until its page changes, which the clock counts.
int64_t cache_clock(const cache *pool);
int64_t cache_page_changed_at(const cache *pool, int32_t page);

// Empties the table. Its pages stay reusable until they are evicted, the last ones first. Of two
// equal pages only one stays, and the memory at `runs` is left naming those.
void cache_release(cache *pool, page_table *table);
// Evicts every page that no table holds.
void cache_forget(cache *pool);
