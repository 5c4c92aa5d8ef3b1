// The pages of layers with a window. A table holds only those that its next rows can see.
#include "cache/pools.h"

// So many pages more are kept behind a mark's window, for prompts that part a little before it.
enum { MARGIN_PAGES = 4 };

// What a shifted table computed is in no index, and is found by the full page written with it.
static int32_t find_page(const cache *pool, const kv_run *run) {
    if (prefix_index_length(pool->full.index, run->page) >= run_end(run)) {
        page_match found = find_alike(pool, &pool->windows, run->page, run_end(run));
        return found.length == run_end(run) ? found.page : NO_PAGE;
    }
    partner last = pool->partners[run->page];
    return pool->windows.pages[last.page].changed_at == last.changed_at ? last.page : NO_PAGE;
}

// The number of runs that end at or before the start of the table's window, and where they end.
static int32_t count_behind(const cache *pool, const page_table *table, int32_t *end) {
    int32_t count = table->run_count;
    for (*end = table->length; count > 0 && *end > table->length - pool->shape.window;)
        *end -= table->runs[--count].length;
    return count;
}

bool windows_find(const cache *pool, page_table *table) {
    if (!has_windows(pool))
        return true;
    int32_t end;
    table->runs_behind = count_behind(pool, table, &end);
    for (int32_t i = 0; i < table->run_count; i++) {
        kv_run *run = &table->runs[i];
        if (i < table->runs_behind)
            run->window_page = NO_PAGE;
        else if (run->window_page == NO_PAGE &&
                 (run->window_page = find_page(pool, run)) == NO_PAGE)
            return false;
    }
    return true;
}

void windows_hold(cache *pool, const page_table *table) {
    for (int32_t i = table->runs_behind; has_windows(pool) && i < table->run_count; i++)
        page_pool_hold(&pool->windows, table->runs[i].window_page);
}

// Where one sequence has resumed, another may well.
void windows_reuse(cache *pool, page_table *table) {
    if (!has_windows(pool))
        return;
    int32_t end;
    for (int32_t i = count_behind(pool, table, &end); i < table->run_count; i++) {
        kv_run *run = &table->runs[i];
        if (run->window_page == NO_PAGE) {
            run->window_page = find_page(pool, run);
            page_pool_hold(&pool->windows, run->window_page);
        }
        page_pool_refresh(&pool->windows, run->window_page);
    }
}

static int32_t kept_reach(const cache *pool) {
    return pool->shape.window + MARGIN_PAGES * pool->shape.page_tokens;
}

static page_rank lasting_rank(const cache *pool, const mark_list *marks, int32_t start,
                              int32_t end) {
    bool is_spaced = marks->spacing > 0 &&
                     start - start % marks->spacing + marks->spacing < end + pool->shape.window;
    return is_spaced ? RANK_SPACED : RANK_PASSING;
}

static void drop_page(cache *pool, const page_table *table, kv_run *run, page_rank rank,
                      page_rank lasting) {
    if (run->window_page == NO_PAGE)
        return;
    page_pool_keep_for(&pool->windows, run->window_page, table->request, lasting);
    page_pool_drop(&pool->windows, run->window_page, rank);
    run->window_page = NO_PAGE;
}

void windows_slide(cache *pool, page_table *table, const mark_list *marks) {
    if (!has_windows(pool))
        return;
    int32_t start, behind = count_behind(pool, table, &start);
    for (int32_t i = table->runs_behind; i < behind; i++)
        start -= table->runs[i].length;
    for (; table->runs_behind < behind; table->runs_behind++) {
        kv_run *run = &table->runs[table->runs_behind];
        int32_t end = start + run->length;
        page_rank lasting = lasting_rank(pool, marks, start, end);
        bool is_kept = marks_next(marks, start, RANK_KEPT) < end + kept_reach(pool);
        drop_page(pool, table, run, is_kept ? RANK_KEPT : lasting, lasting);
        start = end;
    }
}

void windows_refresh(cache *pool, const page_table *table, int32_t position) {
    int32_t start = 0;
    for (const kv_run *run = table->runs; has_windows(pool) && start < position; run++) {
        kv_run part = *run;
        part.length = MIN(run->length, position - start);
        start += part.length;
        int32_t page = start > position - pool->shape.window ? find_page(pool, &part) : NO_PAGE;
        if (page == NO_PAGE)
            continue;
        page_pool_refresh(&pool->windows, page);
        page_pool_keep_for(&pool->windows, page, table->request, RANK_PASSING);
    }
}

void windows_drop(cache *pool, page_table *table, page_rank rank) {
    for (int32_t i = table->run_count - 1; has_windows(pool) && i >= table->runs_behind; i--)
        drop_page(pool, table, &table->runs[i], rank, RANK_PASSING);
    table->runs_behind = 0;
}
