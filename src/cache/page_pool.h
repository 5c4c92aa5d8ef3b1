// Who owns the pages of one kind. A page is held by tables, idle (kept for reuse), empty, or not
// yet touched.
#pragma once

#include <sys/queue.h>

#include "cache/marks.h"
#include "cache/prefix_index.h"

typedef struct page_state {
    TAILQ_ENTRY(page_state) link;
    int32_t holders;
    int32_t filled;    // slots; those beyond what the index has were written by a shifted table
    int32_t inherited; // slots that stand for those of a twin that has gone
    page_rank rank;    // the highest that any holder has given it
    keeper kept_for;
    page_rank lasting_rank; // what it falls to when that request is done with
    int64_t changed_at;
} page_state;

typedef TAILQ_HEAD(page_queue, page_state) page_queue;

// A zeroed one has no pages.
typedef struct page_pool {
    page_kind kind;
    int32_t page_count;
    int32_t held_count;
    int32_t touched_count; // pages from here on have no memory behind them yet
    int32_t passing_count; // idle at RANK_PASSING
    int32_t most_passing;  // beyond which those are used again before any more memory is touched
    page_state *pages;
    page_queue empty;
    page_queue idle[RANK_COUNT]; // least recently used first
    prefix_index *index;
    int64_t clock;
} page_pool;

// Free it whatever the result. It must not be moved.
bool page_pool_init(page_pool *pool, page_kind kind, int32_t page_count, int32_t page_tokens);
void page_pool_free(page_pool *pool);

static inline int32_t page_pool_available(const page_pool *pool) {
    return pool->page_count - pool->held_count;
}

// Holds an empty page, for what follows `before`. One must be available.
int32_t page_pool_take(page_pool *pool, prefix_id before);
void page_pool_hold(page_pool *pool, int32_t page);
// Returns the page that has its contents now: itself, or a twin. One with none becomes empty.
int32_t page_pool_drop(page_pool *pool, int32_t page, page_rank rank);
// Counts the page as just used, and as worth keeping.
void page_pool_refresh(page_pool *pool, int32_t page);
static inline void page_pool_keep_for(page_pool *pool, int32_t page, keeper request,
                                      page_rank lasting) {
    pool->pages[page].kept_for = request;
    pool->pages[page].lasting_rank = MAX(pool->pages[page].lasting_rank, lasting);
}
// Lowers all that is kept for a request to its lasting rank.
void page_pool_retire(page_pool *pool, int64_t request_id);

// Enters these slots in the index, if `tokens` is not NULL, as the last that the page has.
void page_pool_fill(page_pool *pool, int32_t page, const int32_t *tokens, int32_t count);
void page_pool_truncate(page_pool *pool, int32_t page, int32_t slots);
// The same for slots that only the step that has just run has seen.
void page_pool_take_back(page_pool *pool, int32_t page, int32_t slots);

// It must be idle.
void page_pool_evict(page_pool *pool, int32_t page);
void page_pool_evict_all(page_pool *pool);
