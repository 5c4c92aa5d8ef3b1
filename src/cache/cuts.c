// Tables that have tokens cut out of their middle.
#include "cache/pools.h"

enum { MAX_SPLICED_OFFSET = 1 << 30 };

bool cache_can_move(const cache *pool, const page_table *table) {
    return !has_states(pool) && !table->fixed;
}

static void hold_runs(cache *pool, const page_table *table) {
    for (int32_t i = 0; i < table->run_count; i++)
        page_pool_hold(&pool->full, table->runs[i].page);
    windows_hold(pool, table);
}

static void take_over(page_table *table, page_table cut) {
    cut.runs = memcpy(table->runs, cut.runs, cut.run_count * sizeof *cut.runs);
    cut.request = table->request;
    *table = cut;
}

bool cache_cut(cache *pool, page_table *table, int32_t from, int32_t count, int64_t kept_until) {
    table_cut cut = {from, count, table->length - count};
    page_table left = page_table_cut(table, cut, pool->cut_runs);
    if (!cache_can_move(pool, table) || !windows_find(pool, &left))
        return false;
    hold_runs(pool, &left);
    windows_drop(pool, table, RANK_PASSING);
    while (table->run_count > 0) {
        int32_t page = page_pool_drop(&pool->full, table->runs[--table->run_count].page, RANK_KEPT);
        const page_state *state = &pool->full.pages[page];
        if (state->holders == 0 && state->changed_at > kept_until)
            page_pool_evict(&pool->full, page);
    }
    take_over(table, left);
    return true;
}

bool cache_splice(cache *pool, page_table *table, const page_table *source, table_cut cut,
                  int32_t gap_pages) {
    page_table left = page_table_cut(source, cut, pool->cut_runs);
    for (int32_t i = 0; i < left.run_count; i++)
        left.runs[i].window_page = NO_PAGE; // the source may have let go of them
    int32_t page_tokens = pool->shape.page_tokens;
    if (!cache_can_move(pool, table) || !cache_can_move(pool, source) ||
        page_table_gaps(&left, page_tokens) > gap_pages * page_tokens ||
        page_table_last(&left)->offset > MAX_SPLICED_OFFSET || !windows_find(pool, &left))
        return false;
    hold_runs(pool, &left);
    cache_release(pool, table);
    take_over(table, left);
    return true;
}
