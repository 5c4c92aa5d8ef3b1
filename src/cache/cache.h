// The pool of KV pages: who holds each, which to reuse and which to evict. It deals in integers;
// the keys and values themselves are the backend's. One thread owns a cache.
//
// Tokens enter the cache when a step is planned, ahead of their keys and values. So within a step
// every cache_reuse comes before any cache_append, and a step that fails needs a cache_forget.
#pragma once

#include "plan/batch.h"

typedef struct cache cache;

// The pages that one sequence holds. Its owner gives `runs` room for the longest it will be.
typedef struct page_table {
    kv_run *runs;
    int32_t run_count;
    int32_t length; // in tokens
} page_table;

// Its owner gives `items` room for one copy for each table that a step extends.
typedef struct copy_list {
    page_copy *items;
    int32_t count;
} copy_list;

cache *cache_new(int32_t page_count, int32_t page_tokens);
void cache_free(cache *pool);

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

// Empties the table. Its pages stay reusable until they are evicted, the last ones first.
void cache_release(cache *pool, page_table *table);
// Evicts every page that no table holds.
void cache_forget(cache *pool);
