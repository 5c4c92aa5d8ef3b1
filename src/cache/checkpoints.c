// The states of recurrent layers. A table writes to a page of its own until that is indexed, which
// makes it a checkpoint: shared, and never written again. The table then moves on to another, and
// holds the ones before until its step is done, since the step reads or writes them.
#include "cache/pools.h"

void states_take(cache *pool, page_table *table) {
    int32_t state = page_pool_take(&pool->states, 0);
    pool->links[state] = (state_link){table->has_state ? table->state : NO_PAGE, table->length};
    table->state = state;
    table->has_state = true;
}

void cache_checkpoint(cache *pool, const page_table *table, page_rank rank) {
    if (!table->has_state)
        return;
    const kv_run *last = page_table_last(table);
    if (!is_checkpoint(pool, table->state))
        index_alike(pool, &pool->states, table->state, last->page, last->length);
    page_state *state = &pool->states.pages[table->state];
    state->rank = MAX(state->rank, rank);
    page_pool_keep_for(&pool->states, table->state, table->request,
                       rank == RANK_SPACED ? RANK_SPACED : RANK_PASSING);
}

int32_t cache_state_at(const cache *pool, const page_table *table, int32_t length) {
    int32_t state = table->state;
    while (pool->links[state].earlier != NO_PAGE && pool->links[state].since >= length)
        state = pool->links[state].earlier;
    return state;
}

// Returns the one before it.
static int32_t unlink_state(cache *pool, int32_t state) {
    int32_t earlier = pool->links[state].earlier;
    pool->links[state].earlier = NO_PAGE;
    return earlier;
}

void states_settle(cache *pool, page_table *table) {
    if (!table->has_state)
        return;
    int32_t kept = cache_state_at(pool, table, table->length);
    for (int32_t earlier, state = table->state; state != NO_PAGE; state = earlier) {
        earlier = unlink_state(pool, state);
        if (state != kept)
            page_pool_drop(&pool->states, state, RANK_PASSING);
    }
    table->state = kept;
}

void states_drop(cache *pool, page_table *table) {
    states_settle(pool, table);
    if (table->has_state)
        page_pool_drop(&pool->states, table->state, RANK_KEPT);
    table->has_state = false;
}

static int32_t find_checkpoint(const cache *pool, const page_table *table, int32_t position) {
    int32_t page_tokens = pool->shape.page_tokens, slots = (position - 1) % page_tokens + 1;
    page_match found =
        find_alike(pool, &pool->states, table->runs[(position - 1) / page_tokens].page, slots);
    return found.length == slots ? found.page : NO_PAGE;
}

void states_reuse(cache *pool, page_table *table) {
    if (!has_states(pool))
        return;
    int32_t state = find_checkpoint(pool, table, table->length);
    page_pool_hold(&pool->states, state);
    if (table->has_state)
        page_pool_drop(&pool->states, table->state, RANK_PASSING);
    table->state = state;
    table->has_state = true;
}

void states_refresh(cache *pool, const page_table *table, int32_t position) {
    int32_t state = has_states(pool) ? find_checkpoint(pool, table, position) : NO_PAGE;
    if (state == NO_PAGE)
        return;
    page_pool_refresh(&pool->states, state);
    page_pool_keep_for(&pool->states, state, table->request, RANK_PASSING);
}
