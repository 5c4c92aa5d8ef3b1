// Finding how far the cache has a sequence, and giving its table those pages.
#include "cache/pools.h"

// Goes along the full pages that have a sequence's tokens, from the end of its table.
typedef struct page_walk {
    const int32_t *tokens;
    int32_t length;
    int32_t start; // of this page
    page_match found;
} page_walk;

static page_walk walk_begin(const cache *pool, const page_table *table, const int32_t *tokens,
                            int32_t length) {
    int32_t start = table->length - table->length % pool->shape.page_tokens;
    return (page_walk){tokens, length, start,
                       prefix_index_find(pool->full.index, closed_prefix(pool, table),
                                         tokens + start, length - start)};
}

static bool walk_on(const cache *pool, page_walk *at) {
    if (at->found.length < pool->shape.page_tokens)
        return false;
    at->start += at->found.length;
    at->found =
        prefix_index_find(pool->full.index, prefix_index_after(pool->full.index, at->found.page),
                          at->tokens + at->start, at->length - at->start);
    return true;
}

int32_t cache_match(const cache *pool, const page_table *table, const int32_t *tokens,
                    int32_t length) {
    if (table->shifted)
        return table->length;
    page_walk at = walk_begin(pool, table, tokens, length);
    while (walk_on(pool, &at))
        continue;
    return MAX(at.start + at.found.length, table->length);
}

int32_t cache_resumable(const cache *pool, const page_table *table, const int32_t *tokens,
                        int32_t length) {
    if (table->shifted || !cache_needs_marks(pool))
        return cache_match(pool, table, tokens, length);
    int32_t best = table->length;
    int32_t unbroken = 0; // window pages are there from here on, or the table holds them
    page_walk at = walk_begin(pool, table, tokens, length);
    for (bool more = true; more && at.found.length > 0; more = walk_on(pool, &at)) {
        int32_t seen = at.found.length;
        if (has_windows(pool))
            seen = find_alike(pool, &pool->windows, at.found.page, seen).length;
        int32_t slots =
            has_states(pool) ? find_alike(pool, &pool->states, at.found.page, seen).length : seen;
        if (slots > 0 && MAX(at.start + slots - pool->shape.window, 0) >= unbroken)
            best = MAX(best, at.start + slots);
        if (seen < pool->shape.page_tokens)
            unbroken = at.start + pool->shape.page_tokens;
    }
    return best;
}

// Returns the window page of the open run that it has replaced, or NO_PAGE.
static int32_t reuse_full_pages(cache *pool, page_table *table, const int32_t *tokens,
                                int32_t length) {
    int32_t replaced = NO_PAGE;
    while (!table->shifted && table->length < length) {
        page_walk at = walk_begin(pool, table, tokens, length);
        if (at.start + at.found.length <= table->length)
            break;
        page_pool_hold(&pool->full, at.found.page);
        if (open_slots(pool, table) > 0) {
            const kv_run *open = &table->runs[--table->run_count];
            page_pool_drop(&pool->full, open->page, RANK_KEPT);
            replaced = open->window_page;
        }
        table->runs[table->run_count++] =
            (kv_run){.page = at.found.page, .length = at.found.length, .window_page = NO_PAGE};
        table->length = at.start + at.found.length;
    }
    return replaced;
}

void cache_reuse_full(cache *pool, page_table *table, const int32_t *tokens, int32_t length) {
    reuse_full_pages(pool, table, tokens, length);
}

// A request that resumes where an earlier one expected, and goes beyond it, is its next turn.
// Any other has found a fork, where yet more may resume.
static void succeed_keeper(cache *pool, const page_table *table) {
    const page_state *resumed = has_states(pool)
                                    ? &pool->states.pages[table->state]
                                    : &pool->windows.pages[page_table_last(table)->window_page];
    keeper earlier = resumed->kept_for, own = table->request;
    if (earlier.id == own.id)
        return;
    bool is_next_turn =
        table->length >= earlier.next_turn && own.prompt_length > earlier.prompt_length;
    page_rank lasting = is_next_turn ? RANK_PASSING : RANK_KEPT;
    if (has_states(pool))
        page_pool_keep_for(&pool->states, table->state, own, lasting);
    for (int32_t i = 0; has_windows(pool) && i < table->run_count; i++)
        if (table->runs[i].window_page != NO_PAGE)
            page_pool_keep_for(&pool->windows, table->runs[i].window_page, own, lasting);
    if (is_next_turn && earlier.id != 0) {
        page_pool_retire(&pool->windows, earlier.id);
        page_pool_retire(&pool->states, earlier.id);
    }
}

void cache_reuse(cache *pool, page_table *table, const int32_t *tokens, int32_t length) {
    if (table->length >= length)
        return;
    if (!cache_needs_marks(pool)) {
        reuse_full_pages(pool, table, tokens, length);
        return;
    }
    length = cache_resumable(pool, table, tokens, length);
    if (length == table->length)
        return;
    states_settle(pool, table);
    int32_t replaced = reuse_full_pages(pool, table, tokens, length);
    windows_reuse(pool, table);
    states_reuse(pool, table);
    succeed_keeper(pool, table);
    if (replaced != NO_PAGE)
        page_pool_drop(&pool->windows, replaced, RANK_PASSING);
}
