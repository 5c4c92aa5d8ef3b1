// The reference backend: what each op means, as plain loops over decoded weights on one thread.
#pragma once

#include "base/region.h"
#include "plan/backend.h"

// Each holds one row of any buffer or tensor.
enum {
    WEIGHT_ROW,
    NORM_ROW,
    BIAS_ROW,
    QUERY_ROW,
    COSINES_ROW,
    SINES_ROW,
    BLOCKS_ROW,
    FIRST_ROW,
    SECOND_ROW,
    THIRD_ROW,
    WORK_ROWS,
};

typedef struct reference {
    backend base;
    const plan *model;
    backend_config config;
    region scratch;
    float *buffers[PLAN_MAX_BUFFERS];
    float *normed; // a projection's input
    float *work[WORK_ROWS];
    float *scores; // [context_tokens + 1]

    // A layer's keys and values are [slot][keys, values][head][dimension], as floats that the KV
    // types can represent. Its state is [tap][channel] and then [head][key][value].
    region pages[PAGE_KINDS];
    size_t page_floats[PAGE_KINDS];
    size_t *offsets; // of each op's layer within its pages

    // The step in progress.
    const batch *step;
    int32_t row_count;
    bool kept; // only the output rows go on
} reference;

static inline float *ref_row(const reference *self, plan_buffer buffer, int32_t row) {
    return self->buffers[buffer] + (size_t)row * self->model->buffer_widths[buffer];
}

static inline int32_t ref_batch_row(const reference *self, int32_t row) {
    return self->kept ? self->step->output_rows[row] : row;
}

static inline const batch_span *ref_span(const reference *self, int32_t row) {
    const batch_span *span = self->step->spans;
    while (ref_batch_row(self, row) >= span->first_row + span->row_count)
        span++;
    return span;
}

static inline float *ref_page(const reference *self, page_kind kind, int32_t page) {
    return (float *)self->pages[kind].data + (size_t)page * self->page_floats[kind];
}

static inline float *ref_layer(const reference *self, const op *step, page_kind kind,
                               int32_t page) {
    return ref_page(self, kind, page) + self->offsets[step - self->model->ops];
}

// arithmetic.c
float ref_dot(const float *left, const float *right, int count);
float ref_activate(activation curve, float x);
void ref_softmax(float *scores, int count);
// Norms `count` runs of values, with a weight of 1 if the norm has none.
void ref_normalize(reference *self, const rms_norm *norm, float *values, int count, int width);

// rows.c
void ref_embed(reference *self, const embed_op *embed);
void ref_layer_norm(reference *self, const layer_norm_op *norm);
void ref_combine(reference *self, const combine_op *combine);
void ref_keep_outputs(reference *self, const keep_outputs_op *keep);
void ref_join_rows(reference *self, const join_rows_op *join);

// project.c
void ref_project(reference *self, const project_op *project);
void ref_experts(reference *self, const experts_op *experts);

void ref_attend(reference *self, const op *step);
void ref_recur(reference *self, const op *step);
