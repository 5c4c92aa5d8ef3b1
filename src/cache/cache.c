// Page ownership. A page is held by tables, idle (kept for reuse), empty, or not yet touched.
#include "cache/cache.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "cache/prefix_index.h"

typedef struct page_state {
    TAILQ_ENTRY(page_state) link;
    int32_t holders;
} page_state;

typedef TAILQ_HEAD(page_queue, page_state) page_queue;

struct cache {
    int32_t page_count;
    int32_t page_tokens;
    int32_t held_count;
    int32_t touched_count; // pages from here on have no memory behind them yet
    page_state *pages;
    page_queue empty;
    page_queue idle; // least recently used first
    prefix_index *index;
};

cache *cache_new(int32_t page_count, int32_t page_tokens) {
    cache *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pool->page_count = page_count;
    pool->page_tokens = page_tokens;
    TAILQ_INIT(&pool->empty);
    TAILQ_INIT(&pool->idle);
    pool->pages = calloc(page_count, sizeof *pool->pages);
    pool->index = prefix_index_new(page_count, page_tokens);
    if (pool->pages && pool->index)
        return pool;
    cache_free(pool);
    return NULL;
}

void cache_free(cache *pool) {
    if (!pool)
        return;
    prefix_index_free(pool->index);
    free(pool->pages);
    free(pool);
}

// ---- Pages ----

static int32_t page_number(const cache *pool, const page_state *state) {
    return (int32_t)(state - pool->pages);
}

static void page_hold(cache *pool, int32_t page) {
    if (pool->pages[page].holders++ > 0)
        return;
    TAILQ_REMOVE(&pool->idle, &pool->pages[page], link);
    pool->held_count++;
}

static void page_clear(cache *pool, int32_t page) {
    prefix_index_truncate(pool->index, page, 0);
    TAILQ_INSERT_HEAD(&pool->empty, &pool->pages[page], link);
}

static void page_drop(cache *pool, int32_t page) {
    if (--pool->pages[page].holders > 0)
        return;
    pool->held_count--;
    int32_t twin = prefix_index_find_twin(pool->index, page);
    if (twin == NO_PAGE) {
        TAILQ_INSERT_TAIL(&pool->idle, &pool->pages[page], link);
        return;
    }
    page_clear(pool, page);
    if (pool->pages[twin].holders == 0) {
        TAILQ_REMOVE(&pool->idle, &pool->pages[twin], link);
        TAILQ_INSERT_TAIL(&pool->idle, &pool->pages[twin], link);
    }
}

static void evict_oldest(cache *pool) {
    page_state *oldest = TAILQ_FIRST(&pool->idle);
    TAILQ_REMOVE(&pool->idle, oldest, link);
    page_clear(pool, page_number(pool, oldest));
}

// A page must be available.
static int32_t page_take(cache *pool, prefix_id before) {
    if (TAILQ_EMPTY(&pool->empty) && pool->touched_count == pool->page_count)
        evict_oldest(pool);
    page_state *state = TAILQ_FIRST(&pool->empty);
    if (state)
        TAILQ_REMOVE(&pool->empty, state, link);
    else
        state = &pool->pages[pool->touched_count++];
    state->holders = 1;
    pool->held_count++;
    prefix_index_begin(pool->index, page_number(pool, state), before);
    return page_number(pool, state);
}

int32_t cache_available_pages(const cache *pool) {
    return pool->page_count - pool->held_count;
}

void cache_forget(cache *pool) {
    while (!TAILQ_EMPTY(&pool->idle))
        evict_oldest(pool);
}

// ---- Tables ----

// Whether the table's last run has room for more.
static bool has_open_run(const cache *pool, const page_table *table) {
    return table->length % pool->page_tokens != 0;
}

static kv_run *last_run(const page_table *table) {
    return &table->runs[table->run_count - 1];
}

// The history that the table's next page, or its open one, follows.
static prefix_id closed_prefix(const cache *pool, const page_table *table) {
    int32_t full_runs = table->length / pool->page_tokens;
    return full_runs ? prefix_index_after(pool->index, table->runs[full_runs - 1].page)
                     : PREFIX_EMPTY;
}

int32_t cache_pages_needed(const cache *pool, const page_table *table, int32_t length) {
    bool may_copy = has_open_run(pool, table) && pool->pages[last_run(table)->page].holders > 1;
    return DIV_UP(length, pool->page_tokens) - table->run_count + may_copy;
}

int32_t cache_match(const cache *pool, const page_table *table, const int32_t *tokens,
                    int32_t length) {
    int32_t start = table->length - table->length % pool->page_tokens;
    for (prefix_id before = closed_prefix(pool, table);; start += pool->page_tokens) {
        page_match found = prefix_index_find(pool->index, before, tokens + start, length - start);
        if (found.length < pool->page_tokens)
            return MAX(start + found.length, table->length);
        before = prefix_index_after(pool->index, found.page);
    }
}

void cache_reuse(cache *pool, page_table *table, const int32_t *tokens, int32_t length) {
    while (table->length < length) {
        int32_t start = table->length - table->length % pool->page_tokens;
        page_match found = prefix_index_find(pool->index, closed_prefix(pool, table),
                                             tokens + start, length - start);
        if (start + found.length <= table->length)
            return;
        page_hold(pool, found.page);
        if (has_open_run(pool, table))
            page_drop(pool, table->runs[--table->run_count].page);
        table->runs[table->run_count++] = (kv_run){.page = found.page, .length = found.length};
        table->length = start + found.length;
    }
}

static bool add_run(cache *pool, page_table *table) {
    if (cache_available_pages(pool) == 0)
        return false;
    int32_t page = page_take(pool, closed_prefix(pool, table));
    table->runs[table->run_count++] = (kv_run){.page = page};
    return true;
}

// Gives the open run a page that has nothing after it, by copying or, in a full pool, overwriting.
static bool make_writable(cache *pool, page_table *table, const int32_t *tokens,
                          copy_list *copies) {
    kv_run *last = last_run(table);
    if (prefix_index_length(pool->index, last->page) == last->length)
        return true;
    if (cache_available_pages(pool) == 0) {
        if (pool->pages[last->page].holders > 1)
            return false;
        prefix_index_truncate(pool->index, last->page, last->length);
        return true;
    }
    int32_t page = page_take(pool, closed_prefix(pool, table));
    // Copies run in order and before any write, so the source may be evicted within this step.
    copies->items[copies->count++] = (page_copy){.from = last->page, .to = page};
    prefix_index_append(pool->index, page, tokens + table->length - last->length, last->length);
    page_drop(pool, last->page);
    last->page = page;
    return true;
}

void cache_append(cache *pool, page_table *table, const int32_t *tokens, int32_t length,
                  copy_list *copies) {
    while (table->length < length) {
        bool has_room = has_open_run(pool, table) ? make_writable(pool, table, tokens, copies)
                                                  : add_run(pool, table);
        if (!has_room)
            return;
        kv_run *run = last_run(table);
        int32_t count = MIN(length - table->length, pool->page_tokens - run->length);
        prefix_index_append(pool->index, run->page, tokens + table->length, count);
        run->length += count;
        table->length += count;
    }
}

void cache_release(cache *pool, page_table *table) {
    while (table->run_count > 0)
        page_drop(pool, table->runs[--table->run_count].page);
    table->length = 0;
}
