// Pins, moves and cuts.
#include "sched/slider.h"

#include <stdlib.h>

#include "cache/trails.h"

// A chat's turns each leave a trail over the same pages, so trails need more room than the pool.
enum { TRAIL_TOKENS_PER_SLOT = 4 };
enum { LATE_CUT_GAP_PAGES = 2 };

struct slider {
    cache *pool;
    trails *history;
    int32_t unpinned_pages;
};

slider *slider_new(cache *pool) {
    int32_t pages = cache_available_pages(pool);
    slider *self = malloc(sizeof *self);
    trails *history =
        trails_new(pool, (int64_t)TRAIL_TOKENS_PER_SLOT * pages * cache_page_tokens(pool));
    if (self && history) {
        *self = (slider){pool, history, pages};
        return self;
    }
    trails_free(history);
    free(self);
    return NULL;
}

void slider_free(slider *self) {
    if (self)
        trails_free(self->history);
    free(self);
}

static int32_t pages_to_pin(const slider *self, const sequence *line) {
    return cache_most_pages(line->capacity, cache_page_tokens(self->pool));
}

static bool can_pin(const slider *self, const sequence *line) {
    return pages_to_pin(self, line) <= self->unpinned_pages;
}

static void pin(slider *self, sequence *line) {
    self->unpinned_pages -= pages_to_pin(self, line);
    line->pinned = true;
}

bool slider_prepare(slider *self, sequence *line) {
    if (line->pinned || line->slide.discard == 0 || line->length < line->capacity)
        return true;
    if (can_pin(self, line))
        pin(self, line);
    return line->pinned;
}

// Some templates rewrite the last turn each time. Such late cuts save little, so they must leave
// room for the gaps of the one that drops old turns. Without the cut, the start still serves.
static bool splice(slider *self, sequence *line, trail_match found, int32_t least) {
    table_cut cut = found.cut;
    bool late = cut.count > 0 && cut.from - line->slide.keep > cut.length - cut.from;
    if (cache_splice(self->pool, &line->table, found.source, cut,
                     late ? LATE_CUT_GAP_PAGES : CACHE_MAX_GAP_PAGES))
        return true;
    table_cut start = {.from = cut.from, .length = cut.from};
    return start.length >= least &&
           cache_splice(self->pool, &line->table, found.source, start, CACHE_MAX_GAP_PAGES);
}

void slider_move(slider *self, sequence *line) {
    if (line->slide.min_moved == 0 || line->recompute || line->computed_rows > 0 ||
        !(line->pinned || can_pin(self, line)))
        return;
    int32_t exact = line->table.length;
    int32_t least = exact + MIN(line->slide.min_moved, line->length);
    trail_match found =
        trails_find(self->history, line->table.root, line->tokens, line->length - 1, least);
    if (!found.source || !splice(self, line, found, least))
        return;
    line->moved_tokens = line->table.length - exact;
    if (!line->pinned)
        pin(self, line);
}

void slider_cut(slider *self, sequence *line) {
    int32_t keep = line->slide.keep;
    int32_t discard = line->slide.discard;
    if (line->shifted_tokens == 0) { // the prompt may come again, without this reply
        slider_remember(self, line);
        line->first_slid_at = cache_clock(self->pool);
    }
    cache_cut(self->pool, &line->table, keep, discard, line->first_slid_at);
    line->length -= discard;
    memmove(line->tokens + keep, line->tokens + keep + discard,
            (line->length - keep) * sizeof *line->tokens);
    line->shifted_tokens += discard;
    line->unready_length = 0;
}

void slider_remember(slider *self, const sequence *line) {
    trails_add(self->history, &line->table, line->tokens);
}

void slider_release(slider *self, sequence *line) {
    page_table held = line->table;
    cache_release(self->pool, &line->table);
    if (held.length > 0)
        trails_add(self->history, &held, line->tokens);
    if (line->pinned)
        self->unpinned_pages += pages_to_pin(self, line);
    line->pinned = false;
}
