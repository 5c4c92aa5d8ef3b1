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

// The room left in the table's last page.
static int32_t open_slots(const cache *pool, const page_table *table) {
    return table->run_count > 0 ? pool->shape.page_tokens - run_end(page_table_last(table)) : 0;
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

// ---- Reuse ----

// The history that an exact table's next page, or its open one, follows.
static prefix_id closed_prefix(const cache *pool, const page_table *table) {
    int32_t full_runs = table->shifted ? 0 : table->length / pool->shape.page_tokens;
    return full_runs ? prefix_index_after(pool->full.index, table->runs[full_runs - 1].page)
                     : table->root;
}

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

void cache_reuse(cache *pool, page_table *table, const int32_t *tokens, int32_t length) {
    if (!cache_needs_marks(pool)) {
        reuse_full_pages(pool, table, tokens, length);
        return;
    }
    if (table->length >= length ||
        (length = cache_resumable(pool, table, tokens, length)) == table->length)
        return;
    states_settle(pool, table);
    int32_t replaced = reuse_full_pages(pool, table, tokens, length);
    windows_reuse(pool, table);
    states_reuse(pool, table);
    if (replaced != NO_PAGE)
        page_pool_drop(&pool->windows, replaced, RANK_PASSING);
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
        grow(pool, table, tokens, end, false, NULL);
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
