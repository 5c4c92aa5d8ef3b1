// The reference backend's memory, and the order of its steps.
#include <stdlib.h>

#include "backend/backends.h"
#include "backend/ref/state.h"

// ---- A step ----

static void take_inputs(reference *self, const batch *work) {
    const int *widths = self->model->buffer_widths;
    plan_buffer more = self->model->more_inputs;
    for (int32_t row = 0; work->inputs && row < work->row_count; row++) {
        const float *input = work->inputs[row];
        if (input)
            memcpy(ref_row(self, PLAN_INPUT_BUFFER, row), input,
                   sizeof(float) * widths[PLAN_INPUT_BUFFER]);
        if (input && more)
            memcpy(ref_row(self, more, row), input + widths[PLAN_INPUT_BUFFER],
                   sizeof(float) * widths[more]);
    }
}

static void run_op(reference *self, const op *step) {
    switch (step->kind) {
    case OP_EMBED:
        ref_embed(self, &step->embed);
        break;
    case OP_PROJECT:
        ref_project(self, &step->project);
        break;
    case OP_ATTEND:
        ref_attend(self, step);
        break;
    case OP_KEEP_OUTPUTS:
        ref_keep_outputs(self, &step->keep_outputs);
        break;
    case OP_LAYER_NORM:
        ref_layer_norm(self, &step->layer_norm);
        break;
    case OP_JOIN_ROWS:
        ref_join_rows(self, &step->join_rows);
        break;
    case OP_COMBINE:
        ref_combine(self, &step->combine);
        break;
    case OP_EXPERTS:
        ref_experts(self, &step->experts);
        break;
    case OP_RECUR:
        ref_recur(self, step);
        break;
    }
}

static bool ref_submit(backend *base, const batch *work, brisk_error *error) {
    reference *self = (reference *)base;
    bool fits =
        work->row_count <= self->config.max_rows && work->output_count <= self->config.max_outputs;
    for (int32_t i = 0; i < work->span_count; i++)
        fits &= work->spans[i].position + work->spans[i].row_count <= self->config.context_tokens;
    if (!fits)
        return error_set(error, BRISK_INTERNAL_ERROR, "a batch exceeds the backend's limits");

    for (int32_t i = 0; i < work->copy_count; i++) {
        page_copy copy = work->copies[i];
        if (self->page_floats[copy.kind] > 0)
            memmove(ref_page(self, copy.kind, copy.to), ref_page(self, copy.kind, copy.from),
                    sizeof(float) * self->page_floats[copy.kind]);
    }
    take_inputs(self, work);
    self->step = work;
    self->row_count = work->row_count;
    self->kept = false;
    int end = work->end_op ? work->end_op : self->model->op_count;
    for (int i = work->first_op; i < end && self->row_count > 0; i++)
        run_op(self, &self->model->ops[i]);
    return true;
}

static float *ref_wait(backend *base, brisk_error *error) {
    (void)error;
    reference *self = (reference *)base;
    return self->buffers[self->model->logits];
}

// ---- Memory ----

static float *carve(const reference *self, size_t *used, size_t floats) {
    float *start = self->scratch.data ? (float *)self->scratch.data + *used : NULL;
    *used += floats;
    return start;
}

// Returns the scratch size, and once the scratch is reserved, divides it up.
static size_t lay_out_scratch(reference *self) {
    const plan *model = self->model;
    size_t used = 0;
    size_t widest_input = 0;
    for (plan_buffer i = 0; i < model->buffer_count; i++) {
        size_t width = model->buffer_widths[i];
        int32_t rows = i == model->logits ? self->config.max_outputs : self->config.max_rows;
        self->buffers[i] = carve(self, &used, rows * width);
        if (i != model->logits)
            widest_input = MAX(widest_input, width);
    }
    for (const op *step = model->ops; step < model->ops + model->op_count; step++)
        if (step->kind == OP_EXPERTS)
            widest_input = MAX(widest_input, (size_t)step->experts.ups->dims[1]);
    self->normed = carve(self, &used, self->config.max_rows * widest_input);
    for (int i = 0; i < WORK_ROWS; i++)
        self->work[i] = carve(self, &used, MAX(widest_input, (size_t)model->vocabulary_size));
    self->scores = carve(self, &used, self->config.context_tokens + 1);
    return used * sizeof(float);
}

static size_t slot_floats(const attend_op *attend) {
    return (size_t)2 * attend->kv_heads * attend->head_size;
}

static size_t place_layer(reference *self, int index) {
    const op *ops = self->model->ops, *step = &ops[index];
    if (step->kind != OP_ATTEND && step->kind != OP_RECUR)
        return 0;
    bool recurs = step->kind == OP_RECUR;
    for (int i = 0; !recurs && i < index; i++)
        if (ops[i].kind == OP_ATTEND && ops[i].attend.kv_layer == step->attend.kv_layer)
            return self->offsets[i];
    size_t *used =
        &self->page_floats[recurs ? PAGE_STATE : attend_page_kind(&step->attend, &self->config)];
    size_t offset = *used;
    *used +=
        recurs ? recur_state_floats(&step->recur) : KV_PAGE_TOKENS * slot_floats(&step->attend);
    return offset;
}

// Allocates only self->offsets.
static bool prepare(reference *self, const plan *model, const backend_config *config,
                    brisk_error *error) {
    *self = (reference){.base = {&ref_backend, "reference", "plain loops, for checking the others"},
                        .model = model,
                        .config = *config};
    int block = MAX(quant_format_of(config->key_type)->block_values,
                    quant_format_of(config->value_type)->block_values);
    self->offsets = calloc((size_t)model->op_count, sizeof *self->offsets);
    if (!self->offsets)
        return error_no_memory(error);
    for (int i = 0; i < model->op_count; i++) {
        const op *step = &model->ops[i];
        if (step->kind == OP_ATTEND && step->attend.head_size % block)
            return error_set(
                error, BRISK_INVALID_ARGUMENT,
                "heads of size %d do not divide into blocks of %d; use an f16 KV cache",
                step->attend.head_size, block);
        self->offsets[i] = place_layer(self, i);
    }
    return true;
}

// Weights are read where they are mapped, so none are counted.
static bool ref_estimate(const plan *model, const backend_config *config, backend_memory *memory,
                         brisk_error *error) {
    reference sized;
    bool prepared = prepare(&sized, model, config, error);
    *memory = (backend_memory){.scratch = lay_out_scratch(&sized)};
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        memory->page[kind] = sizeof(float) * sized.page_floats[kind];
    free(sized.offsets);
    return prepared;
}

static void ref_close(backend *base) {
    reference *self = (reference *)base;
    if (!self)
        return;
    region_free(&self->scratch);
    for (int kind = 0; kind < PAGE_KINDS; kind++)
        region_free(&self->pages[kind]);
    free(self->offsets);
    free(self);
}

static backend *ref_open(const plan *model, const backend_config *config, brisk_error *error) {
    reference *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    bool opened = prepare(self, model, config, error) &&
                  region_reserve(&self->scratch, lay_out_scratch(self), error);
    for (int kind = 0; opened && kind < PAGE_KINDS; kind++) {
        size_t floats = self->page_floats[kind] * backend_page_count(config, kind);
        opened = region_reserve(&self->pages[kind], sizeof(float) * MAX(floats, 1), error);
    }
    if (!opened) {
        ref_close(&self->base);
        return NULL;
    }
    lay_out_scratch(self);
    return &self->base;
}

static bool ref_read_page(backend *base, page_kind kind, int32_t page, int32_t slots, void *bytes,
                          brisk_error *error) {
    (void)error;
    const reference *self = (reference *)base;
    memcpy(bytes, ref_page(self, kind, page), sizeof(float) * self->page_floats[kind]);
    for (int i = 0; i < self->model->op_count; i++) {
        const op *step = &self->model->ops[i];
        if (step->kind == OP_ATTEND && attend_page_kind(&step->attend, &self->config) == kind)
            memset((float *)bytes + self->offsets[i] + slots * slot_floats(&step->attend), 0,
                   sizeof(float) * (KV_PAGE_TOKENS - slots) * slot_floats(&step->attend));
    }
    return true;
}

static bool ref_write_page(backend *base, page_kind kind, int32_t page, const void *bytes,
                           brisk_error *error) {
    (void)error;
    const reference *self = (reference *)base;
    memcpy(ref_page(self, kind, page), bytes, sizeof(float) * self->page_floats[kind]);
    return true;
}

const backend_class ref_backend = {
    .device = "CPU",
    .estimate = ref_estimate,
    .open = ref_open,
    .close = ref_close,
    .submit = ref_submit,
    .wait = ref_wait,
    .read_page = ref_read_page,
    .write_page = ref_write_page,
};
