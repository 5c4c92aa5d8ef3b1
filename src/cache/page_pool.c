#include "cache/page_pool.h"

#include <stdlib.h>

bool page_pool_init(page_pool *pool, page_kind kind, int32_t page_count, int32_t page_tokens) {
    *pool = (page_pool){.kind = kind, .page_count = page_count};
    TAILQ_INIT(&pool->empty);
    for (int rank = 0; rank < RANK_COUNT; rank++)
        TAILQ_INIT(&pool->idle[rank]);
    if (page_count == 0)
        return true;
    pool->pages = calloc(page_count, sizeof *pool->pages);
    pool->index = prefix_index_new(page_count, page_tokens, kind == PAGE_STATE);
    return pool->pages && pool->index;
}

void page_pool_free(page_pool *pool) {
    prefix_index_free(pool->index);
    free(pool->pages);
}

// ---- The queues ----

static int32_t page_number(const page_pool *pool, const page_state *state) {
    return (int32_t)(state - pool->pages);
}

static void enter_idle(page_pool *pool, page_state *state) {
    TAILQ_INSERT_TAIL(&pool->idle[state->rank], state, link);
    pool->passing_count += state->rank == RANK_PASSING;
}

static void leave_idle(page_pool *pool, page_state *state) {
    TAILQ_REMOVE(&pool->idle[state->rank], state, link);
    pool->passing_count -= state->rank == RANK_PASSING;
}

static void note_use(page_pool *pool, page_state *state, page_rank rank) {
    if (state->holders == 0)
        leave_idle(pool, state);
    state->rank = MAX(state->rank, rank);
    if (state->holders == 0)
        enter_idle(pool, state);
}

static void clear(page_pool *pool, int32_t page) {
    page_pool_truncate(pool, page, 0);
    TAILQ_INSERT_HEAD(&pool->empty, &pool->pages[page], link);
}

void page_pool_evict(page_pool *pool, int32_t page) {
    leave_idle(pool, &pool->pages[page]);
    clear(pool, page);
}

static bool evict_one(page_pool *pool) {
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        if (!TAILQ_EMPTY(&pool->idle[rank])) {
            page_pool_evict(pool, page_number(pool, TAILQ_FIRST(&pool->idle[rank])));
            return true;
        }
    }
    return false;
}

void page_pool_evict_all(page_pool *pool) {
    while (evict_one(pool))
        continue;
}

// ---- Holding ----

int32_t page_pool_take(page_pool *pool, prefix_id before) {
    if (TAILQ_EMPTY(&pool->empty) &&
        (pool->touched_count == pool->page_count || pool->passing_count > pool->most_passing))
        evict_one(pool);
    page_state *state = TAILQ_FIRST(&pool->empty);
    if (state)
        TAILQ_REMOVE(&pool->empty, state, link);
    else
        state = &pool->pages[pool->touched_count++];
    state->holders = 1;
    state->rank = state->lasting_rank = RANK_PASSING;
    state->kept_for = (keeper){0};
    state->changed_at = ++pool->clock;
    pool->held_count++;
    prefix_index_begin(pool->index, page_number(pool, state), before);
    return page_number(pool, state);
}

void page_pool_hold(page_pool *pool, int32_t page) {
    if (pool->pages[page].holders++ > 0)
        return;
    leave_idle(pool, &pool->pages[page]);
    pool->held_count++;
}

int32_t page_pool_drop(page_pool *pool, int32_t page, page_rank rank) {
    page_state *state = &pool->pages[page];
    state->rank = MAX(state->rank, rank);
    if (--state->holders > 0)
        return page;
    pool->held_count--;
    if (state->filled == 0) {
        clear(pool, page);
        return page;
    }
    bool exact = state->filled == prefix_index_length(pool->index, page);
    int32_t twin = exact ? prefix_index_find_twin(pool->index, page) : NO_PAGE;
    if (twin == NO_PAGE) {
        enter_idle(pool, state);
        return page;
    }
    pool->pages[twin].inherited = MAX(pool->pages[twin].inherited, state->filled);
    note_use(pool, &pool->pages[twin], state->rank);
    page_pool_keep_for(pool, twin, state->kept_for, state->lasting_rank);
    clear(pool, page);
    return twin;
}

void page_pool_refresh(page_pool *pool, int32_t page) {
    note_use(pool, &pool->pages[page], RANK_KEPT);
}

void page_pool_retire(page_pool *pool, int64_t request_id) {
    for (int32_t page = 0; page < pool->touched_count; page++) {
        page_state *state = &pool->pages[page];
        if (state->kept_for.id != request_id || state->holders > 0 || state->filled == 0)
            continue;
        leave_idle(pool, state);
        state->rank = state->lasting_rank;
        enter_idle(pool, state);
    }
}

// ---- Contents ----

void page_pool_fill(page_pool *pool, int32_t page, const int32_t *tokens, int32_t count) {
    if (tokens)
        prefix_index_append(pool->index, page, tokens, count);
    pool->pages[page].filled += count;
}

static void shorten(page_pool *pool, int32_t page, int32_t slots) {
    if (prefix_index_length(pool->index, page) > slots)
        prefix_index_truncate(pool->index, page, slots);
    pool->pages[page].filled = slots;
}

void page_pool_truncate(page_pool *pool, int32_t page, int32_t slots) {
    shorten(pool, page, slots);
    pool->pages[page].inherited = 0;
    pool->pages[page].changed_at = ++pool->clock;
}

// The page counts as changed only if a sequence that ended in this step has left a trail there.
void page_pool_take_back(page_pool *pool, int32_t page, int32_t slots) {
    if (pool->pages[page].inherited > slots)
        page_pool_truncate(pool, page, slots);
    else
        shorten(pool, page, slots);
}
