// Continuous batching. The running sequences always have pages for all their known tokens: those
// that would not are kept waiting or, youngest first, sent back to wait. Pinned ones stay.
#include "sched/scheduler.h"

#include <stdlib.h>

#include "sched/slider.h"

enum {
    ADMISSION_LOOKAHEAD = 8, // waiting sequences tried when the first does not fit
    MAX_OVERTAKES = 16,      // after which the first holds up the rest until it fits
    OLDEST_SHARE = 4,        // the oldest prompt is sure of 1 in this many of a busy step's rows
};

typedef TAILQ_HEAD(sequence_queue, sequence) sequence_queue;

struct scheduler {
    scheduler_config config;
    cache *pool;
    slider *slides;
    sequence_queue waiting;
    sequence_queue running; // oldest first, and the parked too
    int32_t running_count;
    int32_t parked_count;
    int32_t waiting_count;
    bool admission_due; // something happened that may let a waiting sequence in

    scheduler_step step;
    sequence **prompts; // the running sequences with more than one token to compute
    int32_t *tokens;
    const float **inputs;
    row_geometry *geometry;
    batch_span *spans;
    int32_t *output_rows;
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
    self->slides = slider_new(pool);
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->running);
    self->step.members = calloc(config->max_running, sizeof(sequence *));
    self->step.outputs = calloc(config->max_running, sizeof(sequence *));
    self->step.decoding = calloc(config->max_running, sizeof(sequence *));
    self->step.unready = calloc(config->max_running, sizeof(sequence *));
    self->inputs = calloc(config->max_rows, sizeof *self->inputs);
    self->geometry = calloc(config->max_rows, sizeof *self->geometry);
    self->prompts = calloc(config->max_running, sizeof(sequence *));
    self->tokens = calloc(config->max_rows, sizeof *self->tokens);
    self->spans = calloc(config->max_running, sizeof *self->spans);
    self->output_rows = calloc(config->max_running, sizeof *self->output_rows);
    self->copies.items = calloc(config->max_running, sizeof *self->copies.items);
    if (self->slides && self->step.members && self->step.outputs && self->step.decoding &&
        self->step.unready && self->inputs && self->geometry && self->prompts && self->tokens &&
        self->spans && self->output_rows && self->copies.items)
        return self;
    scheduler_free(self);
    return NULL;
}

void scheduler_free(scheduler *self) {
    if (!self)
        return;
    slider_free(self->slides);
    free(self->step.members);
    free(self->step.outputs);
    free(self->step.decoding);
    free(self->step.unready);
    free(self->inputs);
    free(self->geometry);
    free(self->prompts);
    free(self->tokens);
    free(self->spans);
    free(self->output_rows);
    free(self->copies.items);
    free(self);
}

// ---- The queues ----

void scheduler_add(scheduler *self, sequence *line) {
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

// What the pool would have left if every running sequence were computed to its end.
static int32_t spare_pages(const scheduler *self) {
    int32_t spare = cache_available_pages(self->pool);
    const sequence *line;
    TAILQ_FOREACH (line, &self->running, link)
        spare -= cache_pages_needed(self->pool, &line->table, line->length);
    return spare;
}

static void send_back(scheduler *self, sequence *line) {
    scheduler_remove(self, line);
    scheduler_resume(self, line);
}

static void ready_running(scheduler *self) {
    for (sequence *next, *line = TAILQ_FIRST(&self->running); line; line = next) {
        next = TAILQ_NEXT(line, link);
        if (slider_prepare(self->slides, line))
            reuse_cache(self, line);
        else
            send_back(self, line);
    }
}

static void preempt_until_fitting(scheduler *self) {
    sequence *line = TAILQ_LAST(&self->running, sequence_queue);
    for (sequence *older; line && spare_pages(self) < 0; line = older) {
        older = TAILQ_PREV(line, sequence_queue, link);
        if (!line->pinned)
            send_back(self, line);
    }
}

// Leaves a page for each of the others to grow into, or it would soon be sent back.
static bool try_to_admit(scheduler *self, sequence *line) {
    reuse_cache(self, line);
    int32_t needed = cache_pages_needed(self->pool, &line->table, line->length);
    if (spare_pages(self) < needed + self->running_count || !slider_prepare(self->slides, line)) {
        cache_release(self->pool, &line->table);
        return false;
    }
    slider_move(self->slides, line);
    TAILQ_REMOVE(&self->waiting, line, link);
    TAILQ_INSERT_TAIL(&self->running, line, link);
    line->state = SEQUENCE_RUNNING;
    self->waiting_count--;
    self->running_count++;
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

// Returns the rows given.
static int32_t give_rows(scheduler *self, sequence *line, int32_t most) {
    int32_t before = line->table.length;
    int32_t end = span_end(self, line, before + MIN(most, rows_left(line)));
    cache_append(self->pool, &line->table, line->tokens, end, &self->copies);
    line->step_rows += line->table.length - before;
    self->given_rows += line->table.length - before;
    return line->table.length - before;
}

// All that was computed has been reused, so whatever else the cache has is planned for this step.
static bool others_compute_next(const scheduler *self, const sequence *line) {
    int32_t goal = line->table.length + self->config.min_shared_tokens;
    return !line->recompute && line->step_rows == 0 && goal < line->length &&
           cache_match(self->pool, &line->table, line->tokens, goal) == goal;
}

static void sort_shortest_first(sequence **lines, int32_t count) {
    for (int32_t sorted = 1; sorted < count; sorted++) {
        sequence *line = lines[sorted];
        int32_t place = sorted;
        for (; place > 0 && rows_left(lines[place - 1]) > rows_left(line); place--)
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

static void give_all_rows(scheduler *self, prefill_pace pace) {
    scheduler_step *step = &self->step;
    int32_t prompt_count = 0;
    bool one_awaits = false; // its pages arrive between steps, so steps are kept short
    self->copies.count = self->given_rows = 0;
    step->decoding_count = step->prompt_rows = step->unready_count = 0;
    sequence *line;
    TAILQ_FOREACH (line, &self->running, link) {
        line->step_rows = 0;
        if (line->state == SEQUENCE_PARKED)
            continue;
        if (still_awaits(line))
            one_awaits = true;
        else if (line->table.length < line->unready_length)
            step->unready[step->unready_count++] = line;
        else if (rows_left(line) > 1)
            self->prompts[prompt_count++] = line;
        else if (give_rows(self, line, 1) > 0)
            step->decoding[step->decoding_count++] = line;
    }
    if (prompt_count > 0)
        give_prompt_rows(self, prompt_count, pace, step->decoding_count > 0 || one_awaits);
    self->spare_outputs = prompt_count > 0 ? 0 : self->config.max_running - step->decoding_count;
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
    const kv_run *last = &line->table.runs[line->table.run_count - 1];
    if (last->first_slot + last->length == cache_page_tokens(self->pool) && spare_pages(self) < 1)
        return false;
    line->tokens[length] = token;
    cache_append(self->pool, &line->table, line->tokens, length + 1, &self->copies);
    line->draft_count++;
    line->step_rows++;
    self->spare_outputs--;
    return true;
}

// ---- The batch ----

static void add_inputs(scheduler *self, const sequence *line, int32_t position) {
    batch *work = &self->step.work;
    for (int32_t i = 0; i < line->step_rows; i++) {
        bool stands_in = line->tokens[position + i] < 0;
        self->inputs[work->row_count + i] = stands_in ? line->inputs[position + i] : NULL;
        if (stands_in)
            work->inputs = self->inputs;
        self->geometry[work->row_count + i] = sequence_geometry(line, position + i);
    }
    if (line->geometry)
        work->geometry = self->geometry;
}

void scheduler_build(scheduler *self) {
    batch *work = &self->step.work;
    *work = (batch){
        .tokens = self->tokens,
        .spans = self->spans,
        .output_rows = self->output_rows,
        .copies = self->copies.items,
        .copy_count = self->copies.count,
    };
    sequence *line;
    TAILQ_FOREACH (line, &self->running, link) {
        if (line->step_rows == 0)
            continue;
        int32_t position = line->table.length - line->step_rows;
        memcpy(self->tokens + work->row_count, line->tokens + position,
               line->step_rows * sizeof *line->tokens);
        add_inputs(self, line, position);
        self->step.members[work->span_count] = line;
        self->spans[work->span_count++] = (batch_span){
            .first_row = work->row_count,
            .row_count = line->step_rows,
            .position = position,
            .runs = line->table.runs,
            .run_count = line->table.run_count,
            .adapter = line->adapter,
        };
        work->row_count += line->step_rows;
        line->computed_rows += line->step_rows;
        for (int32_t back = line->draft_count + 1; rows_left(line) <= 0 && back > 0; back--) {
            self->step.outputs[work->output_count] = line;
            self->output_rows[work->output_count++] = work->row_count - back;
        }
    }
}
