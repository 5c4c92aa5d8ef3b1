// Continuous batching. The running sequences always have pages for all their known tokens: those
// that would not are kept waiting or, youngest first, sent back to wait. Pinned ones stay.
#include "sched/scheduler.h"

#include <stdlib.h>

#include "sched/batcher.h"
#include "sched/marker.h"
#include "sched/slider.h"

enum {
    ADMISSION_LOOKAHEAD = 8, // waiting sequences tried when the first does not fit
    MAX_OVERTAKES = 16,      // after which the first holds up the rest until it fits
    OLDEST_SHARE = 4,        // the oldest prompt is sure of 1 in this many of a busy step's rows
    // A draft's state displaces a checkpoint, so drafts get only 1 in this many.
    DRAFT_STATE_SHARE = 4,
    MAX_DRAFT_STATES = 32,
};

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

static int32_t rows_left(const sequence *line) {
    return line->length - line->table.length;
}

// The last token is always computed, since its logits are not kept.
static void reuse_cache(scheduler *self, sequence *line) {
    if (!line->recompute)
        cache_reuse(self->pool, &line->table, line->tokens, line->length - 1);
}

// What the pools would have left if every running sequence were computed to its end.
static page_counts spare_pages(const scheduler *self) {
    page_counts spare = cache_available(self->pool);
    const sequence *line;
    TAILQ_FOREACH (line, &self->running, link)
        page_counts_add(&spare, cache_needs(self->pool, &line->table, line->length), -1);
    return spare;
}

// So many of each kind that the cache has.
static page_counts of_each_kind(const scheduler *self, int32_t count) {
    page_counts pages = self->shape.pages;
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        pages.of[kind] = pages.of[kind] > 0 ? count : 0;
    return pages;
}

static bool can_spare(const scheduler *self, page_counts wanted) {
    return page_counts_fit(wanted, spare_pages(self));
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

// ---- How many rows each gets ----

// Rows that see each other share a step. They wait for the next unless they would start the span.
static int32_t span_end(const scheduler *self, const sequence *line, int32_t wanted) {
    int32_t start = line->table.length, end = wanted;
    while (end > start && sequence_geometry(line, end - 1).sees_ahead > 0)
        end--;
    if (end > start || wanted == start || line->step_rows > 0)
        return end;
    end = wanted + sequence_geometry(line, wanted - 1).sees_ahead;
    return end - start <= self->config.max_rows - self->given_rows ? end : start;
}

// Leaves a checkpoint at each mark on the way, if there is another state to go on with.
static void append_marking(scheduler *self, sequence *line, int32_t end) {
    page_table *table = &line->table;
    bool recurs = self->shape.pages.of[PAGE_STATE] > 0;
    for (int32_t mark = table->length;
         recurs && (mark = marks_next(&line->marks, mark, RANK_SPACED)) <= end;) {
        cache_append(self->pool, table, line->tokens, mark, &self->copies);
        if (table->length == mark && spare_pages(self).of[PAGE_STATE] > 0)
            cache_checkpoint(self->pool, table, marks_rank_at(&line->marks, mark));
    }
    cache_append(self->pool, table, line->tokens, end, &self->copies);
}

// Returns the rows given.
static int32_t give_rows(scheduler *self, sequence *line, int32_t most) {
    int32_t before = line->table.length;
    append_marking(self, line, span_end(self, line, before + MIN(most, rows_left(line))));
    line->step_rows += line->table.length - before;
    self->given_rows += line->table.length - before;
    return line->table.length - before;
}

// All that was computed has been reused, so whatever else the cache has is planned for this step.
// That does not hold with marks, where sequences wait for their leaders instead.
static bool others_compute_next(const scheduler *self, const sequence *line) {
    int32_t goal = line->table.length + self->config.min_shared_tokens;
    return !line->recompute && line->step_rows == 0 && goal < line->length && !self->needs_marks &&
           cache_match(self->pool, &line->table, line->tokens, goal) == goal;
}

static void sort_shortest_first(sequence **lines, int32_t count) {
    for (int32_t sorted = 1; sorted < count; sorted++) {
        sequence *line = lines[sorted];
        int32_t place = sorted;
        for (; place > 0 && lines[place - 1]->backlog > line->backlog; place--)
            lines[place] = lines[place - 1];
        lines[place] = line;
    }
}

// Goes by the prompt that is furthest along. Decoding never crowds prompts out.
static int32_t allowed_rows(const scheduler *self, int32_t prompt_count, row_allowance allowance,
                            int32_t doubling_position) {
    int32_t furthest = 0, decoding = self->step.decoding_count;
    for (int32_t i = 0; i < prompt_count; i++)
        furthest = MAX(furthest, self->prompts[i]->table.length);
    int64_t rows = allowance.at_start;
    if (doubling_position > 0)
        rows = rows * doubling_position / ((int64_t)doubling_position + furthest);
    rows = MAX(rows - decoding, MAX(allowance.least, decoding));
    return (int32_t)MIN(rows, self->config.max_rows - decoding);
}

// The shortest prompts go first, after a share for the oldest so that it cannot starve.
static void give_prompt_rows(scheduler *self, int32_t prompt_count, prefill_pace pace, bool busy) {
    int32_t busy_rows = allowed_rows(self, prompt_count, pace.busy, pace.doubling_position);
    int32_t budget =
        busy ? busy_rows : allowed_rows(self, prompt_count, pace.idle, pace.doubling_position);
    budget -= give_rows(self, self->prompts[0], MIN(budget, DIV_UP(busy_rows, OLDEST_SHARE)));
    sort_shortest_first(self->prompts, prompt_count);
    bool one_completes = false;
    for (int32_t i = 0; i < prompt_count && budget > 0; i++) {
        sequence *line = self->prompts[i];
        if (others_compute_next(self, line))
            continue;
        if (one_completes && rows_left(line) > busy_rows)
            budget = MIN(budget, busy_rows);
        budget -= give_rows(self, line, budget);
        one_completes |= rows_left(line) == 0;
    }
    for (int32_t i = 0; i < prompt_count; i++)
        self->step.prompt_rows += self->prompts[i]->step_rows;
    // A prompt's new pages may be the ones that a waiting sequence was short of.
    self->admission_due = true;
}

static bool still_awaits(sequence *line) {
    if (line->table.shifted || line->table.length >= line->awaited_length)
        line->awaited_length = 0;
    return line->awaited_length > 0;
}

// Or a short prompt would be as late as the long one that it shares a start with.
static void hurry_leaders(const sequence *line) {
    for (sequence *leader = line->leader; leader; leader = leader->leader)
        leader->backlog = MIN(leader->backlog, rows_left(line));
}

static void give_all_rows(scheduler *self, prefill_pace pace) {
    scheduler_step *step = &self->step;
    int32_t prompt_count = 0;
    bool one_awaits = false; // its pages arrive between steps, so steps are kept short
    self->copies.count = self->given_rows = 0;
    step->decoding_count = step->prompt_rows = step->unready_count = 0;
    sequence *line;
    TAILQ_FOREACH (line, &self->running, link) {
        line->step_rows = 0;
        line->backlog = rows_left(line);
        if (line->state == SEQUENCE_PARKED)
            continue;
        if (still_awaits(line))
            one_awaits = true;
        else if (sequence_is_unready(line))
            step->unready[step->unready_count++] = line;
        else if (line->shared_length > 0)
            hurry_leaders(line);
        else if (rows_left(line) > 1)
            self->prompts[prompt_count++] = line;
        else if (give_rows(self, line, 1) > 0)
            step->decoding[step->decoding_count++] = line;
    }
    if (prompt_count > 0)
        give_prompt_rows(self, prompt_count, pace, step->decoding_count > 0 || one_awaits);
    self->spare_outputs = prompt_count > 0 ? 0 : self->config.max_running - step->decoding_count;
    int32_t states = self->shape.pages.of[PAGE_STATE];
    if (states > 0)
        self->spare_outputs =
            MIN(self->spare_outputs, MIN(states / DRAFT_STATE_SHARE, MAX_DRAFT_STATES));
}

const scheduler_step *scheduler_plan(scheduler *self, prefill_pace pace) {
    ready_running(self);
    if (self->admission_due)
        admit_waiting(self);
    preempt_until_fitting(self);
    give_all_rows(self, pace);
    return &self->step;
}

// A draft stops short of the sequence's capacity, so that accepting it never makes it slide.
bool scheduler_add_draft(scheduler *self, sequence *line, int32_t token) {
    int32_t length = line->table.length;
    if (self->spare_outputs == 0 || length + 1 >= line->capacity)
        return false;
    page_counts wanted = of_each_kind(self, 1);
    if (run_end(page_table_last(&line->table)) < self->shape.page_tokens)
        wanted.of[PAGE_FULL] = wanted.of[PAGE_WINDOW] = 0;
    if (wanted.of[PAGE_FULL] + wanted.of[PAGE_STATE] > 0 && !can_spare(self, wanted))
        return false;
    line->tokens[length] = token;
    cache_append_draft(self->pool, &line->table, line->tokens, &self->copies);
    line->draft_count++;
    line->step_rows++;
    self->spare_outputs--;
    return true;
}

int32_t scheduler_draft_room(const scheduler *self) {
    return self->spare_outputs;
}

void scheduler_build(scheduler *self) {
    batcher_build(self->batches, &self->running, &self->copies, &self->step);
}
