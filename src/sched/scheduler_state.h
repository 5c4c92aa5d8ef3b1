// What the scheduler's two halves share: scheduler.c says who runs, and scheduler_rows.c how far.
#pragma once

#include "sched/batcher.h"
#include "sched/scheduler.h"
#include "sched/slider.h"

struct scheduler {
    scheduler_config config;
    cache *pool;
    cache_shape shape;
    bool needs_marks;
    int64_t added_count;
    slider *slides;
    batcher *batches;
    sequence_queue waiting;
    sequence_queue running; // oldest first, and the parked too
    int32_t running_count;
    int32_t parked_count;
    int32_t waiting_count;
    bool admission_due; // something happened that may let a waiting sequence in

    scheduler_step step;
    sequence **prompts; // the running sequences with more than one token to compute
    copy_list copies;
    int32_t given_rows;
    int32_t spare_outputs; // for drafts
};

static inline int32_t rows_left(const sequence *line) {
    return line->length - line->table.length;
}

// What the pools would have left if every running sequence were computed to its end.
static inline page_counts spare_pages(const scheduler *self) {
    page_counts spare = cache_available(self->pool);
    const sequence *line;
    TAILQ_FOREACH (line, &self->running, link)
        page_counts_add(&spare, cache_needs(self->pool, &line->table, line->length), -1);
    return spare;
}

// So many of each kind that the cache has.
static inline page_counts of_each_kind(const scheduler *self, int32_t count) {
    page_counts pages = self->shape.pages;
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        pages.of[kind] = pages.of[kind] > 0 ? count : 0;
    return pages;
}

static inline bool can_spare(const scheduler *self, page_counts wanted) {
    return page_counts_fit(wanted, spare_pages(self));
}

// Fills in the step, for the sequences that run.
void scheduler_give_rows(scheduler *self, prefill_pace pace);
