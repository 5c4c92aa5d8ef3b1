// Continuous batching. The running sequences always have pages for all their known tokens: those
// that would not are kept waiting or, youngest first, sent back to wait. Pinned ones stay.
#include "sched/scheduler.h"

#include <stdlib.h>

#include "sched/marker.h"
#include "sched/scheduler_state.h"

enum {
    ADMISSION_LOOKAHEAD = 8, // waiting sequences tried when the first does not fit
    MAX_OVERTAKES = 16,      // after which the first holds up the rest until it fits
};

scheduler *scheduler_new(const scheduler_config *config, cache *pool) {
    scheduler *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->config = *config;
    self->pool = pool;
    self->shape = *cache_shape_of(pool);
    self->needs_marks = cache_needs_marks(pool);
    self->slides = slider_new(pool);
    self->batches = batcher_new(config, pool);
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->running);
    self->step.decoding = calloc(config->max_running, sizeof(sequence *));
    self->step.unready = calloc(config->max_running, sizeof(sequence *));
    self->prompts = calloc(config->max_running, sizeof(sequence *));
    self->copies.items = calloc(config->max_running, 2 * sizeof *self->copies.items);
    if (self->slides && self->batches && self->step.decoding && self->step.unready &&
        self->prompts && self->copies.items)
        return self;
    scheduler_free(self);
    return NULL;
}

void scheduler_free(scheduler *self) {
    if (!self)
        return;
    slider_free(self->slides);
    batcher_free(self->batches);
    free(self->step.decoding);
    free(self->step.unready);
    free(self->prompts);
    free(self->copies.items);
    free(self);
}

// ---- The queues ----

void scheduler_add(scheduler *self, sequence *line) {
    int32_t next_turn = line->marks.next_turn ? line->marks.next_turn : line->length - 1;
    line->table.request = (keeper){++self->added_count, line->length, next_turn};
    line->state = SEQUENCE_WAITING;
    TAILQ_INSERT_TAIL(&self->waiting, line, link);
    self->waiting_count++;
    self->admission_due = true;
}

void scheduler_pause(scheduler *self, sequence *line) {
    if (!line->pinned) {
        scheduler_remove(self, line);
        return;
    }
    line->state = SEQUENCE_PARKED;
    self->parked_count++;
}

void scheduler_resume(scheduler *self, sequence *line) {
    if (line->state == SEQUENCE_PARKED) {
        line->state = SEQUENCE_RUNNING;
        self->parked_count--;
        return;
    }
    line->state = SEQUENCE_WAITING;
    TAILQ_INSERT_HEAD(&self->waiting, line, link);
    self->waiting_count++;
    self->admission_due = true;
}

static void drop_drafts(scheduler *self, sequence *line) {
    cache_take_back(self->pool, &line->table, line->table.length - line->draft_count);
    line->draft_count = 0;
}

void scheduler_remove(scheduler *self, sequence *line) {
    drop_drafts(self, line);
    if (line->state == SEQUENCE_WAITING) {
        TAILQ_REMOVE(&self->waiting, line, link);
        self->waiting_count--;
    } else if (line->state != SEQUENCE_IDLE) {
        TAILQ_REMOVE(&self->running, line, link);
        self->running_count--;
        self->parked_count -= line->state == SEQUENCE_PARKED;
        marker_leave(self->pool, &self->running, line);
        slider_release(self->slides, line);
    }
    line->state = SEQUENCE_IDLE;
    self->admission_due = true;
}

bool scheduler_append(scheduler *self, sequence *line, int32_t token) {
    bool accepted = line->draft_count > 0 && line->tokens[line->length] == token;
    if (accepted)
        line->draft_count--;
    else
        drop_drafts(self, line);
    if (line->length == line->capacity) {
        slider_cut(self->slides, line);
        self->admission_due = true;
    }
    line->tokens[line->length++] = token;
    line->recompute = false;
    return accepted;
}

void scheduler_share(scheduler *self, const sequence *line) {
    if (line->table.shifted)
        slider_remember(self->slides, line);
    cache_checkpoint(self->pool, &line->table, RANK_KEPT);
}

bool scheduler_has_work(const scheduler *self) {
    return self->running_count > self->parked_count ||
           (self->waiting_count > 0 && self->admission_due);
}

int32_t scheduler_running_count(const scheduler *self) {
    return self->running_count;
}

int32_t scheduler_waiting_count(const scheduler *self) {
    return self->waiting_count;
}

sequence *scheduler_oldest(const scheduler *self) {
    return TAILQ_FIRST(&self->running);
}

// ---- Who runs ----

// The last token is always computed, since its logits are not kept.
static void reuse_cache(scheduler *self, sequence *line) {
    if (!line->recompute)
        cache_reuse(self->pool, &line->table, line->tokens, line->length - 1);
}

static void send_back(scheduler *self, sequence *line) {
    scheduler_remove(self, line);
    scheduler_resume(self, line);
}

static void catch_up(scheduler *self, sequence *line) {
    if (!self->needs_marks) {
        reuse_cache(self, line);
        return;
    }
    if (!marker_is_waiting(line)) {
        reuse_cache(self, line);
        if (line->shared_length > 0)
            marker_place(self->pool, &self->running, line, self->config.min_shared_tokens);
    }
    cache_settle(self->pool, &line->table, &line->marks);
}

static void ready_running(scheduler *self) {
    for (sequence *next, *line = TAILQ_FIRST(&self->running); line; line = next) {
        next = TAILQ_NEXT(line, link);
        if (slider_prepare(self->slides, line))
            catch_up(self, line);
        else
            send_back(self, line);
    }
}

static void preempt_until_fitting(scheduler *self) {
    sequence *line = TAILQ_LAST(&self->running, sequence_queue);
    for (sequence *older; line && !can_spare(self, (page_counts){0}); line = older) {
        older = TAILQ_PREV(line, sequence_queue, link);
        if (!line->pinned)
            send_back(self, line);
    }
}

// Leaves a page for each of the others to grow into, or it would soon be sent back.
static bool try_to_admit(scheduler *self, sequence *line) {
    reuse_cache(self, line);
    page_counts needed = cache_needs(self->pool, &line->table, line->length);
    page_counts_add(&needed, of_each_kind(self, self->running_count), 1);
    if (!can_spare(self, needed) || !slider_prepare(self->slides, line)) {
        cache_release(self->pool, &line->table);
        return false;
    }
    slider_move(self->slides, line);
    TAILQ_REMOVE(&self->waiting, line, link);
    TAILQ_INSERT_TAIL(&self->running, line, link);
    line->state = SEQUENCE_RUNNING;
    self->waiting_count--;
    self->running_count++;
    cache_settle(self->pool, &line->table, &line->marks);
    marker_place(self->pool, &self->running, line, self->config.min_shared_tokens);
    return true;
}

static void admit_waiting(scheduler *self) {
    sequence *blocked = NULL;
    sequence *line = TAILQ_FIRST(&self->waiting);
    int refusals = 0;
    while (line && self->running_count < self->config.max_running &&
           refusals < ADMISSION_LOOKAHEAD &&
           !(blocked && blocked->times_overtaken >= MAX_OVERTAKES)) {
        sequence *next = TAILQ_NEXT(line, link);
        if (!try_to_admit(self, line))
            blocked = refusals++ ? blocked : line;
        else if (blocked)
            blocked->times_overtaken++;
        line = next;
    }
    self->admission_due = false;
}

const scheduler_step *scheduler_plan(scheduler *self, prefill_pace pace) {
    ready_running(self);
    if (self->admission_due)
        admit_waiting(self);
    preempt_until_fitting(self);
    scheduler_give_rows(self, pace);
    return &self->step;
}

void scheduler_build(scheduler *self) {
    batcher_build(self->batches, &self->running, &self->copies, &self->step);
}
