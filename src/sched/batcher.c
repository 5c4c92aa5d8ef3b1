#include "sched/batcher.h"

#include <stdlib.h>

struct batcher {
    const cache *pool;
    // For each row.
    int32_t *tokens;
    const float **inputs;
    row_geometry *geometry;
    int32_t *states;
    // For each span or output.
    batch_span *spans;
    int32_t *output_rows;
    sequence **members;
    sequence **outputs;
};

batcher *batcher_new(const scheduler_config *config, const cache *pool) {
    batcher *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->pool = pool;
    self->tokens = calloc(config->max_rows, sizeof *self->tokens);
    self->inputs = calloc(config->max_rows, sizeof *self->inputs);
    self->geometry = calloc(config->max_rows, sizeof *self->geometry);
    self->states = calloc(config->max_rows, sizeof *self->states);
    self->spans = calloc(config->max_running, sizeof *self->spans);
    self->output_rows = calloc(config->max_running, sizeof *self->output_rows);
    self->members = calloc(config->max_running, sizeof(sequence *));
    self->outputs = calloc(config->max_running, sizeof(sequence *));
    if (self->tokens && self->inputs && self->geometry && self->states && self->spans &&
        self->output_rows && self->members && self->outputs)
        return self;
    batcher_free(self);
    return NULL;
}

void batcher_free(batcher *self) {
    if (!self)
        return;
    free(self->tokens);
    free(self->inputs);
    free(self->geometry);
    free(self->states);
    free(self->spans);
    free(self->output_rows);
    free(self->members);
    free(self->outputs);
    free(self);
}

static void add_inputs(batcher *self, const sequence *line, const batch_span *span, batch *work) {
    for (int32_t i = 0; i < span->row_count; i++) {
        int32_t row = span->first_row + i, position = span->position + i;
        bool stands_in = (self->tokens[row] = line->tokens[position]) < 0;
        self->inputs[row] =
            stands_in ? line->inputs[sequence_first_position(line, position)] : NULL;
        self->geometry[row] =
            line->geometry ? sequence_geometry(line, position) : (row_geometry){0};
        if (stands_in)
            work->inputs = self->inputs;
    }
    if (line->geometry)
        work->geometry = self->geometry;
}

static void add_states(batcher *self, const page_table *table, batch_span *span, batch *work) {
    span->state = cache_state_at(self->pool, table, span->position);
    for (int32_t i = 0; i < span->row_count; i++)
        self->states[span->first_row + i] =
            cache_state_at(self->pool, table, span->position + i + 1);
    if (span->state != table->state)
        work->states = self->states;
}

static void count_rows(sequence *line, const batch_span *span) {
    int32_t unmoved_end = MIN(line->unmoved_end, span->position + span->row_count);
    line->computed_rows += span->row_count;
    line->recomputed_rows += MAX(unmoved_end - MAX(line->unmoved_from, span->position), 0);
}

static void add_span(batcher *self, sequence *line, batch *work) {
    batch_span *span = &self->spans[work->span_count];
    self->members[work->span_count++] = line;
    *span = (batch_span){
        .first_row = work->row_count,
        .row_count = line->step_rows,
        .position = line->table.length - line->step_rows,
        .runs = line->table.runs,
        .run_count = line->table.run_count,
        .adapter = line->adapter,
    };
    work->row_count += span->row_count;
    add_inputs(self, line, span, work);
    if (line->table.has_state)
        add_states(self, &line->table, span, work);
    count_rows(line, span);
    if (line->table.length < line->length)
        return;
    for (int32_t back = line->draft_count + 1; back > 0; back--) {
        self->outputs[work->output_count] = line;
        self->output_rows[work->output_count++] = work->row_count - back;
    }
}

void batcher_build(batcher *self, const sequence_queue *running, const copy_list *copies,
                   scheduler_step *step) {
    step->members = self->members;
    step->outputs = self->outputs;
    step->work = (batch){
        .tokens = self->tokens,
        .spans = self->spans,
        .output_rows = self->output_rows,
        .copies = copies->items,
        .copy_count = copies->count,
    };
    sequence *line;
    TAILQ_FOREACH (line, running, link)
        if (line->step_rows > 0)
            add_span(self, line, &step->work);
}
