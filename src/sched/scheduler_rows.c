// Sharing a step's rows among the running sequences: decoding, then prompts or drafts.
#include "sched/scheduler_state.h"

enum {
    OLDEST_SHARE = 4, // the oldest prompt is sure of 1 in this many of a busy step's rows
    // A draft's state displaces a checkpoint, so drafts get only 1 in this many.
    DRAFT_STATE_SHARE = 4,
    MAX_DRAFT_STATES = 32,
};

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

void scheduler_give_rows(scheduler *self, prefill_pace pace) {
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
