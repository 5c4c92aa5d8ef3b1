// The GPU's memory that a step works in. The same code makes the estimate and allocates.
#include "backend/cuda/executor.h"

void *executor_reserve(executor *self, size_t size, size_t *total) {
    *total += size;
    if (!self->gpu || size == 0)
        return NULL;
    return self->allocations[self->allocation_count++] = card_allocate(self->gpu, size);
}

size_t scratch_logits_size(const executor *self) {
    return (size_t)self->config.max_outputs * (size_t)self->model->vocabulary_size * sizeof(float);
}

size_t scratch_tables_size(const executor *self) {
    // Graphs round a step's counts up to a power of two.
    return tables_size((step_room){2 * self->config.max_rows, 2 * self->config.max_outputs},
                       self->most_runs);
}

// The most items that any op needs.
typedef struct needs {
    size_t halves;
    size_t scales;
    size_t partial;
    size_t choices;
    size_t groups;
    size_t hidden;
    size_t results;
} needs;

static void need_input(needs *most, const gpu_matrix *weights, size_t tokens) {
    size_t columns = ROUND_UP((size_t)weights->form.columns, CHUNK_COLUMNS);
    most->halves = MAX(most->halves, tokens * columns);
    most->scales = MAX(most->scales, tokens);
}

// A group's last tile of tokens may reach past the last slot.
static void need_experts(needs *most, const gpu_op *step, size_t rows) {
    const experts_op *experts = &step->source->experts;
    size_t choices = rows * (size_t)experts->chosen;
    need_input(most, &step->matrices[EXPERT_GATES], choices + WIDE_TOKENS);
    need_input(most, &step->matrices[EXPERT_DOWNS], choices + WIDE_TOKENS);
    most->choices = MAX(most->choices, choices);
    most->groups = MAX(most->groups, choices / NARROW_TOKENS + (size_t)experts->count);
    most->hidden = MAX(most->hidden, choices * (size_t)experts->ups->dims[1]);
    most->results = MAX(most->results, choices * (size_t)experts->downs->dims[1]);
}

static needs find_needs(const executor *self) {
    size_t rows = ROUND_UP((size_t)self->config.max_rows, WIDE_TOKENS);
    needs most = {0};
    for (const gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        const op *source = step->source;
        if (source->kind == OP_PROJECT)
            need_input(&most, step->matrices, rows);
        if (source->kind == OP_EXPERTS && !stays_on_host(source, &self->config))
            need_experts(&most, step, rows);
        if (source->kind == OP_ATTEND) {
            size_t size = (size_t)step->heads.size;
            most.halves = MAX(most.halves, rows * (size_t)source->attend.heads * size);
            most.partial = MAX(most.partial, size + PARTIAL_EXTRA);
        }
    }
    return most;
}

static void reserve_buffers(executor *self, size_t *total) {
    const plan *model = self->model;
    for (plan_buffer b = 0; b < model->buffer_count; b++) {
        bool logits = b == model->logits;
        int32_t rows = logits ? self->config.max_outputs : self->config.max_rows;
        int32_t stride = ROUND_UP(model->buffer_widths[b], logits ? 1 : LOAD_FLOATS);
        size_t size = (size_t)rows * (size_t)stride * sizeof(float);
        self->buffers[b] = (row_array){executor_reserve(self, size, total), stride};
    }
    int intake = executor_takes_whole(self, &self->intake) ? 0 : self->intake.width;
    size_t width = (size_t)MAX(intake, host_experts_widest(&self->hosted));
    size_t rows = (size_t)MIN(self->config.max_rows, CROSSING_ROWS);
    self->crossing = executor_reserve(self, rows * width * sizeof(float), total);
}

static void reserve_for_experts(executor *self, const needs *most, size_t *total) {
    experts_scratch *own = &self->experts;
    own->choices = executor_reserve(self, most->choices * sizeof(token_group), total);
    own->groups = executor_reserve(self, most->groups * sizeof(token_group), total);
    own->shares = executor_reserve(self, most->choices * sizeof(float), total);
    own->slots = executor_reserve(self, most->choices * sizeof(int32_t), total);
    own->slot_count = executor_reserve(self, most->choices ? sizeof(int32_t) : 0, total);
    own->hidden = executor_reserve(self, most->hidden * sizeof(float), total);
    own->results = executor_reserve(self, most->results * sizeof(float), total);
}

size_t scratch_reserve(executor *self) {
    needs most = find_needs(self);
    size_t total = 0, partials = most.partial * ATTEND_GOAL_TEAMS * ATTEND_QUERIES;
    reserve_buffers(self, &total);
    reserve_for_experts(self, &most, &total);
    self->tables = executor_reserve(self, scratch_tables_size(self), &total);
    self->halves = executor_reserve(self, most.halves * sizeof(uint16_t), &total);
    self->scales = executor_reserve(self, most.scales * sizeof(float), &total);
    self->partials = executor_reserve(self, partials * sizeof(float), &total);
    self->picked =
        executor_reserve(self, (size_t)self->config.max_outputs * sizeof(int32_t), &total);
    return total;
}
