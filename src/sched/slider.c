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
    page_counts unpinned;
};

slider *slider_new(cache *pool) {
    const cache_shape *shape = cache_shape_of(pool);
    slider *self = malloc(sizeof *self);
    trails *history = trails_new(pool, (int64_t)TRAIL_TOKENS_PER_SLOT * shape->pages.of[PAGE_FULL] *
                                           shape->page_tokens);
    if (self && history) {
        *self = (slider){pool, history, shape->pages};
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

// ---- Pins ----

static page_counts pages_to_pin(const slider *self, const sequence *line) {
    const cache_shape *shape = cache_shape_of(self->pool);
    page_counts pages = {{cache_most_pages(line->capacity, shape->page_tokens)}};
    if (shape->pages.of[PAGE_WINDOW] > 0)
        pages.of[PAGE_WINDOW] = cache_most_window_pages(shape, line->capacity);
    return pages;
}

static bool can_pin(const slider *self, const sequence *line) {
    return page_counts_fit(pages_to_pin(self, line), self->unpinned);
}

static void set_pinned(slider *self, sequence *line, bool pinned) {
    if (pinned != line->pinned)
        page_counts_add(&self->unpinned, pages_to_pin(self, line), pinned ? -1 : 1);
    line->pinned = pinned;
}

bool slider_prepare(slider *self, sequence *line) {
    if (line->pinned || line->slide.discard == 0 || line->length < line->capacity ||
        !cache_can_move(self->pool, &line->table))
        return true;
    set_pinned(self, line, can_pin(self, line));
    return line->pinned;
}

// ---- Prompts ----

// Some templates rewrite the last turn each time.
static bool is_late(const sequence *line, table_cut cut) {
    return cut.count > 0 && cut.from - line->slide.keep > cut.length - cut.from;
}

// Late cuts save little, so they must leave room for the gaps of the one that drops old turns.
// Without the cut, the start still serves.
static bool splice(slider *self, sequence *line, trail_match found, int32_t least) {
    table_cut cut = found.cut;
    if (cache_splice(self->pool, &line->table, found.source, cut,
                     is_late(line, cut) ? LATE_CUT_GAP_PAGES : CACHE_MAX_GAP_PAGES))
        return true;
    table_cut start = {.from = cut.from, .length = cut.from};
    return start.length >= least &&
           cache_splice(self->pool, &line->table, found.source, start, CACHE_MAX_GAP_PAGES);
}

void slider_move(slider *self, sequence *line) {
    bool can_move = cache_can_move(self->pool, &line->table);
    if (line->slide.min_moved == 0 || line->recompute || line->computed_rows > 0 ||
        (can_move && !line->pinned && !can_pin(self, line)))
        return;
    int32_t exact = line->table.length;
    int32_t least = exact + MIN(line->slide.min_moved, line->length);
    trail_match found =
        trails_find(self->history, line->table.root, line->tokens, line->length - 1, least);
    if (!found.source)
        return;
    bool layers_at_fault = !can_move || found.source->fixed || cache_needs_marks(self->pool);
    if (splice(self, line, found, least)) {
        line->moved_tokens = line->table.length - exact;
        set_pinned(self, line, true);
    } else if (layers_at_fault && found.cut.count > 0 && !is_late(line, found.cut)) {
        line->unmoved_from = found.cut.from;
        line->unmoved_end = found.cut.length;
    }
}

// ---- Replies ----

static void drop_tokens(sequence *line, int32_t discard) {
    int32_t keep = line->slide.keep;
    line->length -= discard;
    memmove(line->tokens + keep, line->tokens + keep + discard,
            (line->length - keep) * sizeof *line->tokens);
    line->shifted_tokens += discard;
    marks_cut(&line->marks, keep, discard);
}

// An image goes whole, or what is computed would be wrong for others who have its tokens.
static void cut_to_recompute(slider *self, sequence *line) {
    slide_rule slide = line->slide;
    int32_t end = slide.keep + MAX(slide.discard, slide.discard_unmoved);
    while (end < line->length && line->tokens[end] < 0)
        end++;
    cache_refresh(self->pool, &line->table, &line->marks);
    slider_release(self, line);
    drop_tokens(line, end - slide.keep);
    marks_add(&line->marks, slide.keep);
    line->unmoved_from = 0;
    line->unmoved_end = line->length;
    line->unready_length = line->inputs ? line->length : 0;
}

void slider_cut(slider *self, sequence *line) {
    if (line->shifted_tokens == 0) { // the prompt may come again, without this reply
        slider_remember(self, line);
        line->first_slid_at = cache_clock(self->pool);
    }
    slide_rule slide = line->slide;
    if (!cache_cut(self->pool, &line->table, slide.keep, slide.discard, line->first_slid_at)) {
        cut_to_recompute(self, line);
        return;
    }
    drop_tokens(line, slide.discard);
    line->unready_length = line->unmoved_end = 0;
}

void slider_remember(slider *self, const sequence *line) {
    trails_add(self->history, &line->table, line->tokens);
}

void slider_release(slider *self, sequence *line) {
    page_table held = line->table;
    cache_release(self->pool, &line->table);
    if (held.length > 0)
        trails_add(self->history, &held, line->tokens);
    set_pinned(self, line, false);
}
