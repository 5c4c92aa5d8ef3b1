// The reference backend: what each op means, as plain loops over decoded weights on one thread.
#include <math.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "base/region.h"
#include "plan/rope.h"

// Each holds one row of any buffer.
enum { WEIGHT_ROW, NORM_ROW, BIAS_ROW, QUERY_ROW, COSINES_ROW, SINES_ROW, BLOCKS_ROW, WORK_ROWS };

typedef struct reference {
    backend base;
    const plan *model;
    backend_config config;
    region scratch;
    float *buffers[PLAN_MAX_BUFFERS];
    float *normed; // a projection's input
    float *work[WORK_ROWS];
    float *scores; // [context_tokens]
    // [page][layer][slot][keys, values][kv_width], as floats that the KV types can represent.
    region pages;
    int kv_width;
} reference;

// ---- Arithmetic ----

// Several running sums round less than one, and let the compiler use vectors.
static float dot(const float *left, const float *right, int count) {
    enum { LANES = 16 };
    float lanes[LANES] = {0};
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += left[i + lane] * right[i + lane];
    float sum = 0;
    for (; i < count; i++)
        sum += left[i] * right[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static void normalize(reference *self, const rms_norm *norm, float *rows, int count, int width) {
    if (!norm->weight)
        return;
    float *weight = self->work[NORM_ROW];
    tensor_decode_row(norm->weight, 0, weight);
    for (float *row = rows; row < rows + (size_t)count * width; row += width) {
        float scale = 1 / sqrtf(dot(row, row, width) / (float)width + norm->epsilon);
        for (int i = 0; i < width; i++)
            row[i] = row[i] * scale * weight[i];
    }
}

static void softmax(float *scores, int count) {
    float highest = -INFINITY;
    for (int i = 0; i < count; i++)
        highest = fmaxf(highest, scores[i]);
    double sum = 0;
    for (int i = 0; i < count; i++) {
        scores[i] = expf(scores[i] - highest);
        sum += scores[i];
    }
    for (int i = 0; i < count; i++)
        scores[i] = (float)(scores[i] / sum);
}

static float *buffer_row(const reference *self, plan_buffer buffer, int32_t row) {
    return self->buffers[buffer] + (size_t)row * self->model->buffer_widths[buffer];
}

// ---- Projection ----

static float activate(activation curve, float x) {
    switch (curve) {
    case ACTIVATION_GELU:
        return x / 2 * erfcf(-x * (float)M_SQRT1_2);
    case ACTIVATION_GELU_TANH:
        return x / 2 * (1 + tanhf(sqrtf((float)M_2_PI) * (x + 0.044715F * x * x * x)));
    case ACTIVATION_GELU_QUICK:
        return x / (1 + expf(-1.702F * x));
    default:
        return x;
    }
}

static float project_end(const project_op *project, int matrix, float present, float result) {
    if (project->ending == PROJECT_ADD)
        return present + result;
    if (project->ending == PROJECT_SILU_GATE)
        return matrix == 0 ? result / (1 + expf(-result)) : present * result;
    return activate(project->curve, result);
}

static void run_project(reference *self, const project_op *project, int32_t rows) {
    int width = self->model->buffer_widths[project->input];
    memcpy(self->normed, self->buffers[project->input], sizeof(float) * rows * width);
    normalize(self, &project->norm, self->normed, rows, width);
    float *weights = self->work[WEIGHT_ROW];
    float *bias = self->work[BIAS_ROW];
    int64_t first_column = 0;
    for (int matrix = 0; matrix < project->matrix_count; matrix++) {
        int64_t columns = tensor_row_count(project->matrices[matrix]);
        if (project->biases[matrix])
            tensor_decode_row(project->biases[matrix], 0, bias);
        else
            memset(bias, 0, sizeof(float) * columns);
        for (int64_t column = 0; column < columns; column++) {
            tensor_decode_row(project->matrices[matrix], column, weights);
            for (int32_t row = 0; row < rows; row++) {
                float result =
                    dot(self->normed + (size_t)row * width, weights, width) + bias[column];
                float *out = buffer_row(self, project->output, row) + first_column + column;
                *out = project_end(project, matrix, *out, result);
            }
        }
        if (project->ending == PROJECT_STORE)
            first_column += columns;
    }
}

// ---- Attention ----

typedef struct kv_slot {
    float *keys;
    float *values;
    int32_t offset;
} kv_slot;

// Reads a page table at positions that never decrease.
typedef struct kv_cursor {
    const kv_run *run;
    int32_t run_start;
} kv_cursor;

static size_t page_floats(const plan *model, int kv_width) {
    return (size_t)model->kv_layers * KV_PAGE_TOKENS * 2 * kv_width;
}

static float *page_start(const reference *self, int32_t page) {
    return (float *)self->pages.data + page * page_floats(self->model, self->kv_width);
}

static kv_slot slot_at(const reference *self, int layer, kv_cursor *cursor, int32_t position) {
    while (position >= cursor->run_start + cursor->run->length)
        cursor->run_start += cursor->run++->length;
    const kv_run *run = cursor->run;
    size_t slot = (size_t)layer * KV_PAGE_TOKENS + run->first_slot + position - cursor->run_start;
    float *keys = page_start(self, run->page) + slot * 2 * self->kv_width;
    return (kv_slot){keys, keys + self->kv_width, run->offset};
}

static void rotate(reference *self, const attend_op *attend, int64_t position, float *heads,
                   int count) {
    float *cosines = self->work[COSINES_ROW];
    float *sines = self->work[SINES_ROW];
    rope_turns(&attend->rotation, position, cosines, sines);
    for (int head = 0; head < count; head++)
        rope_rotate(&attend->rotation, cosines, sines, heads + head * attend->head_size);
}

static void store_rounded(reference *self, quant_type type, const float *values, int count,
                          float *out) {
    const quant_format *format = quant_format_of(type);
    format->encode(values, count / format->block_values, self->work[BLOCKS_ROW]);
    quant_decode(type, self->work[BLOCKS_ROW], count, out);
}

static void store_keys_and_values(reference *self, const attend_op *attend,
                                  const batch_span *span) {
    int width = attend->kv_heads * attend->head_size;
    kv_cursor cursor = {span->runs, 0};
    for (int32_t i = 0; i < span->row_count; i++) {
        float *keys = buffer_row(self, attend->input, span->first_row + i) +
                      attend->heads * attend->head_size;
        kv_slot slot = slot_at(self, attend->kv_layer, &cursor, span->position + i);
        normalize(self, &attend->key_norm, keys, attend->kv_heads, attend->head_size);
        rotate(self, attend, (int64_t)span->position + i + slot.offset, keys, attend->kv_heads);
        store_rounded(self, self->config.key_type, keys, width, slot.keys);
        store_rounded(self, self->config.value_type, keys + width, width, slot.values);
    }
}

static void attend_head(reference *self, const attend_op *attend, const batch_span *span,
                        int32_t row, int head) {
    int size = attend->head_size;
    int kv_start = head / (attend->heads / attend->kv_heads) * size;
    int32_t position = span->position + row - span->first_row;
    int32_t first = attend->window ? MAX(position + 1 - attend->window, 0) : 0;
    int32_t count = (self->model->is_encoder ? span->row_count : position + 1) - first;
    float *query = buffer_row(self, attend->input, row) + head * size;
    normalize(self, &attend->query_norm, query, 1, size);

    float *rotated = self->work[QUERY_ROW];
    int32_t offset = 0;
    kv_cursor cursor = {span->runs, 0};
    for (int32_t i = 0; i < count; i++) {
        kv_slot slot = slot_at(self, attend->kv_layer, &cursor, first + i);
        if (i == 0 || slot.offset != offset) {
            offset = slot.offset;
            memcpy(rotated, query, sizeof(float) * size);
            rotate(self, attend, (int64_t)position + offset, rotated, 1);
        }
        self->scores[i] = dot(rotated, slot.keys + kv_start, size) * attend->scale;
    }
    softmax(self->scores, count);

    float *out = buffer_row(self, attend->output, row) + head * size;
    memset(out, 0, sizeof(float) * size);
    cursor = (kv_cursor){span->runs, 0};
    for (int32_t i = 0; i < count; i++) {
        const float *value = slot_at(self, attend->kv_layer, &cursor, first + i).values + kv_start;
        for (int j = 0; j < size; j++)
            out[j] += self->scores[i] * value[j];
    }
}

static void run_attend(reference *self, const attend_op *attend, const batch *work) {
    for (const batch_span *span = work->spans; span < work->spans + work->span_count; span++) {
        store_keys_and_values(self, attend, span);
        for (int32_t row = span->first_row; row < span->first_row + span->row_count; row++)
            for (int head = 0; head < attend->heads; head++)
                attend_head(self, attend, span, row, head);
    }
}

// ---- A step ----

static void run_keep_outputs(reference *self, const keep_outputs_op *keep, const batch *work) {
    for (const plan_buffer *kept = keep->buffers; kept < keep->buffers + keep->buffer_count; kept++)
        for (int32_t i = 0; i < work->output_count; i++)
            memmove(buffer_row(self, *kept, i), buffer_row(self, *kept, work->output_rows[i]),
                    sizeof(float) * self->model->buffer_widths[*kept]);
}

static void run_join_rows(reference *self, const join_rows_op *join, const batch *work) {
    for (int32_t i = 0; i < work->output_count; i++)
        memcpy(buffer_row(self, join->output, i),
               buffer_row(self, join->input, work->output_rows[i]),
               sizeof(float) * self->model->buffer_widths[join->output]);
}

static void run_layer_norm(reference *self, const layer_norm_op *norm, int32_t rows) {
    int width = self->model->buffer_widths[norm->input];
    tensor_decode_row(norm->bias, 0, self->work[BIAS_ROW]);
    for (int32_t row = 0; row < rows; row++) {
        const float *in = buffer_row(self, norm->input, row);
        float *out = buffer_row(self, norm->output, row);
        double sum = 0;
        for (int i = 0; i < width; i++)
            sum += in[i];
        for (int i = 0; i < width; i++)
            out[i] = in[i] - (float)(sum / width);
        normalize(self, &(rms_norm){norm->weight, norm->epsilon}, out, 1, width);
        for (int i = 0; i < width; i++)
            out[i] += self->work[BIAS_ROW][i];
    }
}

static void run_embed(reference *self, const embed_op *embed, const batch *work) {
    for (int32_t row = 0; row < work->row_count; row++)
        if (work->tokens[row] >= 0)
            tensor_decode_row(embed->table, work->tokens[row],
                              buffer_row(self, embed->output, row));
}

static void take_inputs(reference *self, const batch *work) {
    for (int32_t row = 0; work->inputs && row < work->row_count; row++)
        if (work->inputs[row])
            memcpy(buffer_row(self, PLAN_INPUT_BUFFER, row), work->inputs[row],
                   sizeof(float) * self->model->buffer_widths[PLAN_INPUT_BUFFER]);
}

static bool ref_submit(backend *base, const batch *work, brisk_error *error) {
    reference *self = (reference *)base;
    bool fits =
        work->row_count <= self->config.max_rows && work->output_count <= self->config.max_outputs;
    for (int32_t i = 0; i < work->span_count; i++)
        fits &= work->spans[i].position + work->spans[i].row_count <= self->config.context_tokens;
    if (!fits)
        return error_set(error, BRISK_INTERNAL_ERROR, "a batch exceeds the backend's limits");

    for (int32_t i = 0; i < work->copy_count; i++)
        memmove(page_start(self, work->copies[i].to), page_start(self, work->copies[i].from),
                sizeof(float) * page_floats(self->model, self->kv_width));
    take_inputs(self, work);
    int32_t rows = work->row_count;
    int end = work->end_op ? work->end_op : self->model->op_count;
    for (int i = work->first_op; i < end && rows > 0; i++) {
        const op *step = &self->model->ops[i];
        switch (step->kind) {
        case OP_EMBED:
            run_embed(self, &step->embed, work);
            break;
        case OP_PROJECT:
            run_project(self, &step->project, rows);
            break;
        case OP_ATTEND:
            run_attend(self, &step->attend, work);
            break;
        case OP_KEEP_OUTPUTS:
            run_keep_outputs(self, &step->keep_outputs, work);
            rows = work->output_count;
            break;
        case OP_LAYER_NORM:
            run_layer_norm(self, &step->layer_norm, rows);
            break;
        case OP_JOIN_ROWS:
            run_join_rows(self, &step->join_rows, work);
            rows = work->output_count;
            break;
        }
    }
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
    self->normed = carve(self, &used, self->config.max_rows * widest_input);
    for (int i = 0; i < WORK_ROWS; i++)
        self->work[i] = carve(self, &used, MAX(widest_input, (size_t)model->vocabulary_size));
    self->scores = carve(self, &used, self->config.context_tokens);
    return used * sizeof(float);
}

static bool prepare(reference *self, const plan *model, const backend_config *config,
                    brisk_error *error) {
    *self = (reference){.base = {&ref_backend, "reference", "plain loops, for checking the others"},
                        .model = model,
                        .config = *config};
    int block = MAX(quant_format_of(config->key_type)->block_values,
                    quant_format_of(config->value_type)->block_values);
    for (const op *step = model->ops; step < model->ops + model->op_count; step++) {
        if (step->kind != OP_ATTEND)
            continue;
        if (step->attend.head_size % block)
            return error_set(
                error, BRISK_INVALID_ARGUMENT,
                "heads of size %d do not divide into blocks of %d; use an f16 KV cache",
                step->attend.head_size, block);
        self->kv_width = MAX(self->kv_width, step->attend.kv_heads * step->attend.head_size);
    }
    return true;
}

// Weights are read where they are mapped, so none are counted.
static bool ref_estimate(const plan *model, const backend_config *config, backend_memory *memory,
                         brisk_error *error) {
    reference sized;
    if (!prepare(&sized, model, config, error))
        return false;
    *memory = (backend_memory){.scratch = lay_out_scratch(&sized),
                               .kv_page = sizeof(float) * page_floats(model, sized.kv_width)};
    return true;
}

static void ref_close(backend *base) {
    reference *self = (reference *)base;
    if (!self)
        return;
    region_free(&self->scratch);
    region_free(&self->pages);
    free(self);
}

static backend *ref_open(const plan *model, const backend_config *config, brisk_error *error) {
    reference *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    if (!prepare(self, model, config, error) ||
        !region_reserve(&self->scratch, lay_out_scratch(self), error) ||
        !region_reserve(&self->pages,
                        sizeof(float) * page_floats(model, self->kv_width) * config->kv_pages,
                        error)) {
        ref_close(&self->base);
        return NULL;
    }
    lay_out_scratch(self);
    return &self->base;
}

static bool ref_read_page(backend *base, int32_t page, int32_t slots, void *bytes,
                          brisk_error *error) {
    (void)error;
    const reference *self = (reference *)base;
    size_t slot_floats = (size_t)2 * self->kv_width;
    size_t floats = page_floats(self->model, self->kv_width);
    memset(bytes, 0, sizeof(float) * floats);
    for (size_t layer = 0; layer < floats; layer += KV_PAGE_TOKENS * slot_floats)
        memcpy((float *)bytes + layer, page_start(self, page) + layer,
               sizeof(float) * slots * slot_floats);
    return true;
}

static bool ref_write_page(backend *base, int32_t page, const void *bytes, brisk_error *error) {
    (void)error;
    const reference *self = (reference *)base;
    memcpy(page_start(self, page), bytes, sizeof(float) * page_floats(self->model, self->kv_width));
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
