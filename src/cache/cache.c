// Page ownership. A page is held by tables, idle (kept for reuse), empty, or not yet touched.
#include "cache/cache.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "cache/prefix_index.h"

enum { MAX_SPLICED_OFFSET = 1 << 30 };

typedef struct page_state {
    TAILQ_ENTRY(page_state) link;
    int32_t holders;
    int32_t filled;    // slots; those beyond what the index has were written by a shifted table
    int32_t inherited; // slots that stand for those of a twin that has gone
    int64_t changed_at;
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
    int64_t clock;
    kv_run *cut_runs; // scratch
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
    pool->cut_runs = calloc(page_count + 1, sizeof *pool->cut_runs);
    if (pool->pages && pool->index && pool->cut_runs)
        return pool;
    cache_free(pool);
    return NULL;
}

void cache_free(cache *pool) {
    if (!pool)
        return;
    prefix_index_free(pool->index);
    free(pool->cut_runs);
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

static void page_truncate(cache *pool, int32_t page, int32_t slots) {
    if (prefix_index_length(pool->index, page) > slots)
        prefix_index_truncate(pool->index, page, slots);
    pool->pages[page].filled = slots;
    pool->pages[page].inherited = 0;
    pool->pages[page].changed_at = ++pool->clock;
}

static void page_clear(cache *pool, int32_t page) {
    page_truncate(pool, page, 0);
    TAILQ_INSERT_HEAD(&pool->empty, &pool->pages[page], link);
}

// Returns the page that has its contents now: itself, or a twin.
static int32_t page_drop(cache *pool, int32_t page) {
    if (--pool->pages[page].holders > 0)
        return page;
    pool->held_count--;
    bool exact = pool->pages[page].filled == prefix_index_length(pool->index, page);
    int32_t twin = exact ? prefix_index_find_twin(pool->index, page) : NO_PAGE;
    if (twin == NO_PAGE) {
        TAILQ_INSERT_TAIL(&pool->idle, &pool->pages[page], link);
        return page;
    }
    pool->pages[twin].inherited = MAX(pool->pages[twin].inherited, pool->pages[page].filled);
    page_clear(pool, page);
    if (pool->pages[twin].holders == 0) {
        TAILQ_REMOVE(&pool->idle, &pool->pages[twin], link);
        TAILQ_INSERT_TAIL(&pool->idle, &pool->pages[twin], link);
    }
    return twin;
}

static void page_evict(cache *pool, int32_t page) {
    TAILQ_REMOVE(&pool->idle, &pool->pages[page], link);
    page_clear(pool, page);
}

static void evict_oldest(cache *pool) {
    page_evict(pool, page_number(pool, TAILQ_FIRST(&pool->idle)));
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
    state->changed_at = ++pool->clock;
    pool->held_count++;
    prefix_index_begin(pool->index, page_number(pool, state), before);
    return page_number(pool, state);
}

int32_t cache_page_tokens(const cache *pool) {
    return pool->page_tokens;
}

// The last one is for a copy.
int32_t cache_most_pages(int32_t tokens, int32_t page_tokens) {
    return DIV_UP(tokens, page_tokens) + CACHE_SPARE_RUNS + 1;
}

int64_t cache_clock(const cache *pool) {
    return pool->clock;
}

int64_t cache_page_changed_at(const cache *pool, int32_t page) {
    return pool->pages[page].changed_at;
}

int32_t cache_available_pages(const cache *pool) {
    return pool->page_count - pool->held_count;
}

void cache_forget(cache *pool) {
    while (!TAILQ_EMPTY(&pool->idle))
        evict_oldest(pool);
}

// ---- Tables ----

static kv_run *last_run(const page_table *table) {
    return &table->runs[table->run_count - 1];
}

static int32_t run_end(const kv_run *run) {
    return run->first_slot + run->length;
}

// The room left in the table's last page.
static int32_t open_slots(const cache *pool, const page_table *table) {
    return table->run_count > 0 ? pool->page_tokens - run_end(last_run(table)) : 0;
}

static bool has_open_run(const cache *pool, const page_table *table) {
    return open_slots(pool, table) > 0;
}

// The history that an exact table's next page, or its open one, follows.
static prefix_id closed_prefix(const cache *pool, const page_table *table) {
    int32_t full_runs = table->shifted ? 0 : table->length / pool->page_tokens;
    return full_runs ? prefix_index_after(pool->index, table->runs[full_runs - 1].page)
                     : table->root;
}

int32_t cache_pages_needed(const cache *pool, const page_table *table, int32_t length) {
    bool may_copy = has_open_run(pool, table) && pool->pages[last_run(table)->page].holders > 1;
    int32_t slots = MAX(length - table->length - open_slots(pool, table), 0);
    return DIV_UP(slots, pool->page_tokens) + may_copy;
}

int32_t cache_match(const cache *pool, const page_table *table, const int32_t *tokens,
                    int32_t length) {
    if (table->shifted)
        return table->length;
    int32_t start = table->length - table->length % pool->page_tokens;
    for (prefix_id before = closed_prefix(pool, table);; start += pool->page_tokens) {
        page_match found = prefix_index_find(pool->index, before, tokens + start, length - start);
        if (found.length < pool->page_tokens)
            return MAX(start + found.length, table->length);
        before = prefix_index_after(pool->index, found.page);
    }
}

void cache_reuse(cache *pool, page_table *table, const int32_t *tokens, int32_t length) {
    while (!table->shifted && table->length < length) {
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
    int32_t offset = table->run_count > 0 ? last_run(table)->offset : 0;
    table->runs[table->run_count++] = (kv_run){.page = page, .offset = offset};
    return true;
}

// Gives the open run a page that has nothing after it, by copying or, in a full pool, overwriting.
static bool make_writable(cache *pool, page_table *table, const int32_t *tokens,
                          copy_list *copies) {
    kv_run *last = last_run(table);
    if (pool->pages[last->page].filled == run_end(last))
        return true;
    if (cache_available_pages(pool) == 0) {
        if (pool->pages[last->page].holders > 1)
            return false;
        page_truncate(pool, last->page, run_end(last));
        return true;
    }
    int32_t page = page_take(pool, closed_prefix(pool, table));
    // Copies run in order and before any write, so the source may be evicted within this step.
    copies->items[copies->count++] = (page_copy){.from = last->page, .to = page};
    if (!table->shifted)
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
        int32_t count = MIN(length - table->length, open_slots(pool, table));
        if (!table->shifted)
            prefix_index_append(pool->index, run->page, tokens + table->length, count);
        run->length += count;
        table->length += count;
        pool->pages[run->page].filled = run_end(run);
    }
}

// The page counts as changed only if a sequence that ended in this step has left a trail there.
void cache_take_back(cache *pool, page_table *table, int32_t length) {
    while (table->length > length) {
        kv_run *run = last_run(table);
        int32_t count = MIN(table->length - length, run->length);
        run->length -= count;
        table->length -= count;
        pool->pages[run->page].filled = run_end(run);
        if (prefix_index_length(pool->index, run->page) > run_end(run))
            prefix_index_truncate(pool->index, run->page, run_end(run));
        if (pool->pages[run->page].inherited > run_end(run))
            page_truncate(pool, run->page, run_end(run));
        if (run->length > 0)
            continue;
        pool->pages[run->page].holders = 0;
        pool->held_count--;
        page_clear(pool, run->page);
        table->run_count--;
    }
}

void cache_release(cache *pool, page_table *table) {
    for (int32_t last = table->run_count - 1; last >= 0; last--) {
        int32_t page = table->runs[last].page;
        int32_t heir = page_drop(pool, page);
        // Both sides of a cut can be in one page.
        for (int32_t i = last; heir != page && i < table->run_count; i++)
            if (table->runs[i].page == page)
                table->runs[i].page = heir;
    }
    table->run_count = 0;
    table->length = 0;
    table->shifted = false;
}

// ---- Cuts ----

static void hold_runs(cache *pool, const page_table *table) {
    for (int32_t i = 0; i < table->run_count; i++)
        page_hold(pool, table->runs[i].page);
}

static void take_over(page_table *table, page_table cut) {
    cut.runs = memcpy(table->runs, cut.runs, cut.run_count * sizeof *cut.runs);
    *table = cut;
}

void cache_cut(cache *pool, page_table *table, int32_t from, int32_t count, int64_t kept_until) {
    table_cut cut = {from, count, table->length - count};
    page_table left = page_table_cut(table, cut, pool->cut_runs);
    hold_runs(pool, &left);
    while (table->run_count > 0) {
        int32_t page = page_drop(pool, table->runs[--table->run_count].page);
        if (pool->pages[page].holders == 0 && pool->pages[page].changed_at > kept_until)
            page_evict(pool, page);
    }
    take_over(table, left);
}

bool cache_splice(cache *pool, page_table *table, const page_table *source, table_cut cut,
                  int32_t gap_pages) {
    page_table left = page_table_cut(source, cut, pool->cut_runs);
    if (page_table_gaps(&left, pool->page_tokens) > gap_pages * pool->page_tokens ||
        last_run(&left)->offset > MAX_SPLICED_OFFSET)
        return false;
    hold_runs(pool, &left);
    cache_release(pool, table);
    take_over(table, left);
    return true;
}
