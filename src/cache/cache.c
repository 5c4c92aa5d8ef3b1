// The cache as a whole, and tables that grow and shrink at their ends.
#include "cache/pools.h"

#include <stdlib.h>

// Window pages near no mark are kept for so many tables' worth, in case they are wanted after all.
enum { PASSING_WINDOWS = 2 };

cache *cache_new_shaped(const cache_shape *shape) {
    cache *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    const int32_t *counts = shape->pages.of;
    pool->shape = *shape;
    pool->cut_runs = calloc(counts[PAGE_FULL] + 1, sizeof *pool->cut_runs);
    pool->partners = calloc(counts[PAGE_FULL], sizeof *pool->partners);
    pool->links = calloc(counts[PAGE_STATE] + 1, sizeof *pool->links);
    if (!pool->cut_runs || !pool->partners || !pool->links ||
        !page_pool_init(&pool->full, PAGE_FULL, counts[PAGE_FULL], shape->page_tokens) ||
        !page_pool_init(&pool->windows, PAGE_WINDOW, counts[PAGE_WINDOW], shape->page_tokens) ||
        !page_pool_init(&pool->states, PAGE_STATE, counts[PAGE_STATE], shape->page_tokens)) {
        cache_free(pool);
        return NULL;
    }
    pool->windows.most_passing =
        PASSING_WINDOWS * DIV_UP(shape->window + shape->max_rows, shape->page_tokens);
    return pool;
}

cache *cache_new(int32_t page_count, int32_t page_tokens) {
    return cache_new_shaped(&(cache_shape){{{page_count}}, page_tokens});
}

void cache_free(cache *pool) {
    if (!pool)
        return;
    page_pool_free(&pool->full);
    page_pool_free(&pool->windows);
    page_pool_free(&pool->states);
    free(pool->cut_runs);
    free(pool->partners);
    free(pool->links);
    free(pool);
}

const cache_shape *cache_shape_of(const cache *pool) {
    return &pool->shape;
}

int64_t cache_clock(const cache *pool) {
    return pool->full.clock;
}

int64_t cache_page_changed_at(const cache *pool, int32_t page) {
    return pool->full.pages[page].changed_at;
}

void cache_forget(cache *pool) {
    page_pool_evict_all(&pool->full);
    page_pool_evict_all(&pool->windows);
    page_pool_evict_all(&pool->states);
}

// ---- Counting pages ----

// The last one is for a copy.
int32_t cache_most_pages(int32_t tokens, int32_t page_tokens) {
    return DIV_UP(tokens, page_tokens) + CACHE_SPARE_RUNS + 1;
}

// A window can start anywhere in a page.
int32_t cache_most_window_pages(const cache_shape *shape, int32_t tokens) {
    return cache_most_pages(MIN(tokens, shape->window + shape->max_rows + shape->page_tokens),
                            shape->page_tokens);
}

int32_t cache_available_pages(const cache *pool) {
    return page_pool_available(&pool->full);
}

page_counts cache_available(const cache *pool) {
    return (page_counts){{page_pool_available(&pool->full), page_pool_available(&pool->windows),
                          page_pool_available(&pool->states)}};
}

static int32_t *page_in(kv_run *run, const page_pool *pages) {
    return pages->kind == PAGE_WINDOW ? &run->window_page : &run->page;
}

static int32_t pages_needed(const cache *pool, const page_pool *pages, const page_table *table,
                            int32_t length) {
    int32_t room = open_slots(pool, table);
    bool may_copy = room > 0 && pages->pages[*page_in(page_table_last(table), pages)].holders > 1;
    return DIV_UP(MAX(length - table->length - room, 0), pool->shape.page_tokens) + may_copy;
}

page_counts cache_needs(const cache *pool, const page_table *table, int32_t length) {
    page_counts needs = {{pages_needed(pool, &pool->full, table, length)}};
    int32_t furthest = MAX(table->length, pool->shape.window) + pool->shape.max_rows;
    if (has_windows(pool))
        needs.of[PAGE_WINDOW] = pages_needed(pool, &pool->windows, table, MIN(length, furthest));
    needs.of[PAGE_STATE] = states_need_page(pool, table);
    return needs;
}

// ---- Growing ----

static bool can_write(const cache *pool, const page_pool *pages, const page_table *table) {
    if (page_pool_available(pages) > 0)
        return true;
    if (open_slots(pool, table) == 0)
        return false;
    kv_run *last = page_table_last(table);
    const page_state *state = &pages->pages[*page_in(last, pages)];
    return state->filled == run_end(last) || state->holders == 1;
}

// Gives the open run a page that has nothing after it, by copying or, in a full pool, overwriting.
static void make_writable(cache *pool, page_pool *pages, page_table *table, const int32_t *tokens,
                          copy_list *copies) {
    kv_run *last = page_table_last(table);
    int32_t *page = page_in(last, pages);
    if (pages->pages[*page].filled == run_end(last))
        return;
    if (page_pool_available(pages) == 0) {
        page_pool_truncate(pages, *page, run_end(last));
        return;
    }
    int32_t copy = page_pool_take(pages, closed_prefix(pool, table));
    // Copies run in order and before any write, so the source may be evicted within this step.
    copies->items[copies->count++] = (page_copy){*page, copy, pages->kind};
    page_pool_drop(pages, *page, pages->kind == PAGE_FULL ? RANK_KEPT : RANK_PASSING);
    page_pool_fill(pages, copy, table->shifted ? NULL : tokens + table->length - last->length,
                   run_end(last));
    *page = copy;
}

static void add_run(cache *pool, page_table *table, bool windowed) {
    prefix_id before = closed_prefix(pool, table);
    int32_t offset = table->run_count > 0 ? page_table_last(table)->offset : 0;
    table->runs[table->run_count++] = (kv_run){
        .page = page_pool_take(&pool->full, before),
        .offset = offset,
        .window_page = windowed ? page_pool_take(&pool->windows, before) : NO_PAGE,
    };
}

static bool can_grow(const cache *pool, const page_table *table, bool windowed) {
    return can_write(pool, &pool->full, table) &&
           (!windowed || can_write(pool, &pool->windows, table));
}

// As far as one page goes.
static void grow(cache *pool, page_table *table, const int32_t *tokens, int32_t length,
                 bool windowed, copy_list *copies) {
    if (open_slots(pool, table) == 0)
        add_run(pool, table, windowed);
    make_writable(pool, &pool->full, table, tokens, copies);
    kv_run *run = page_table_last(table);
    int32_t count = MIN(length - table->length, open_slots(pool, table));
    const int32_t *indexed = table->shifted ? NULL : tokens + table->length;
    page_pool_fill(&pool->full, run->page, indexed, count);
    if (windowed) {
        make_writable(pool, &pool->windows, table, tokens, copies);
        page_pool_fill(&pool->windows, run->window_page, indexed, count);
        pool->partners[run->page] =
            (partner){run->window_page, pool->windows.pages[run->window_page].changed_at};
    }
    run->length += count;
    table->length += count;
}

void cache_append(cache *pool, page_table *table, const int32_t *tokens, int32_t length,
                  copy_list *copies) {
    while (table->length < length && can_grow(pool, table, has_windows(pool))) {
        if (states_need_page(pool, table)) {
            if (page_pool_available(&pool->states) == 0)
                return;
            states_take(pool, table);
        }
        grow(pool, table, tokens, length, has_windows(pool), copies);
    }
}

void cache_append_draft(cache *pool, page_table *table, const int32_t *tokens, copy_list *copies) {
    if (has_states(pool))
        states_take(pool, table);
    cache_append(pool, table, tokens, table->length + 1, copies);
}

int32_t cache_add_page(cache *pool, page_table *table, const int32_t *tokens, page_kind kind,
                       int32_t end) {
    if (cache_available(pool).of[kind] == 0)
        return NO_PAGE;
    if (kind == PAGE_FULL) {
        page_copy unused; // a table of whole pages needs no copy to grow
        grow(pool, table, tokens, end, false, &(copy_list){&unused});
        return page_table_last(table)->page;
    }
    page_pool *pages = kind == PAGE_WINDOW ? &pool->windows : &pool->states;
    int32_t page = page_pool_take(pages, 0), page_tokens = pool->shape.page_tokens;
    index_alike(pool, pages, page, table->runs[(end - 1) / page_tokens].page,
                (end - 1) % page_tokens + 1);
    if (kind == PAGE_STATE)
        pool->links[page].earlier = NO_PAGE;
    return page_pool_drop(pages, page, RANK_KEPT) == page ? page : NO_PAGE;
}

// ---- Letting go ----

static void take_back_run(page_pool *pages, kv_run *run) {
    page_pool_take_back(pages, *page_in(run, pages), run_end(run));
    if (run->length == 0)
        page_pool_drop(pages, *page_in(run, pages), RANK_PASSING);
}

void cache_take_back(cache *pool, page_table *table, int32_t length) {
    while (table->length > length) {
        kv_run *run = page_table_last(table);
        int32_t count = MIN(table->length - length, run->length);
        run->length -= count;
        table->length -= count;
        take_back_run(&pool->full, run);
        if (has_windows(pool))
            take_back_run(&pool->windows, run);
        table->run_count -= run->length == 0;
    }
    states_settle(pool, table);
}

void cache_settle(cache *pool, page_table *table, const mark_list *marks) {
    windows_slide(pool, table, marks);
    states_settle(pool, table);
}

void cache_refresh(cache *pool, const page_table *table, const mark_list *marks) {
    for (int32_t i = 0; i < marks->count && marks->positions[i] <= table->length; i++) {
        windows_refresh(pool, table, marks->positions[i]);
        states_refresh(pool, table, marks->positions[i]);
    }
}

void cache_release(cache *pool, page_table *table) {
    cache_checkpoint(pool, table, RANK_KEPT);
    states_drop(pool, table);
    windows_drop(pool, table, RANK_KEPT);
    for (int32_t last = table->run_count - 1; last >= 0; last--) {
        int32_t page = table->runs[last].page;
        int32_t heir = page_pool_drop(&pool->full, page, RANK_KEPT);
        // Both sides of a cut can be in one page.
        for (int32_t i = last; heir != page && i < table->run_count; i++)
            if (table->runs[i].page == page)
                table->runs[i].page = heir;
    }
    table->run_count = 0;
    table->length = 0;
    table->shifted = false;
}
