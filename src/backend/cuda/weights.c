// Gives each weight its place on the GPU, and packs and copies it there.
#include <math.h>
#include <stdlib.h>

#include "backend/cuda/executor.h"
#include "base/pool.h"

enum { ALIGNMENT = 256, STAGE_BYTES = 32 << 20 };

// One of an op's small tensors, which the kernels read as floats.
typedef struct vector {
    const tensor *source; // or NULL
    float **address;
} vector;

enum { OP_MAX_VECTORS = 1 + PROJECT_MAX_MATRICES };

typedef struct vector_list {
    vector items[OP_MAX_VECTORS];
} vector_list;

static vector_list list_vectors(gpu_op *step) {
    const op *source = step->source;
    gpu_matrix *matrices = step->matrices;
    vector_list list = {0};
    switch (source->kind) {
    case OP_PROJECT:
        list.items[0] = (vector){source->project.norm.weight, &step->norm};
        for (int m = 0; m < step->matrix_count; m++)
            list.items[1 + m] = (vector){source->project.biases[m], &matrices[m].bias};
        return list;
    case OP_ATTEND:
        return (vector_list){{{source->attend.query_norm.weight, &step->norm},
                              {source->attend.key_norm.weight, &step->key_norm},
                              {source->attend.sinks, &step->sinks}}};
    case OP_LAYER_NORM:
        return (vector_list){{{source->layer_norm.weight, &step->norm},
                              {source->layer_norm.bias, &step->norm_bias}}};
    case OP_COMBINE:
        return (vector_list){{{source->combine.norm.weight, &step->norm}}};
    case OP_EXPERTS:
        if (step->matrix_count == 0) // it stays on the host
            return list;
        return (vector_list){{{source->experts.norm.weight, &step->norm},
                              {source->experts.scales, &step->expert_scales},
                              {source->experts.gate_biases, &matrices[EXPERT_GATES].bias},
                              {source->experts.up_biases, &matrices[EXPERT_UPS].bias},
                              {source->experts.down_biases, &matrices[EXPERT_DOWNS].bias}}};
    case OP_RECUR:
        return (vector_list){{{source->recur.norm.weight, &step->norm},
                              {source->recur.convolution, &step->convolution},
                              {source->recur.decay_rates, &step->decay_rates},
                              {source->recur.decay_biases, &step->decay_biases}}};
    default:
        return list;
    }
}

static size_t vector_size(const tensor *source) {
    return source ? (size_t)(tensor_columns(source) * tensor_row_count(source)) * sizeof(float) : 0;
}

static size_t speeds_size(const gpu_op *step) {
    const op *source = step->source;
    size_t pairs = source->kind == OP_ATTEND ? (size_t)source->attend.rotation.dims / 2 : 0;
    return pairs * (sizeof(uint64_t) + sizeof(uint8_t));
}

static void *place(weight_space *space, size_t size) {
    void *address = space->base ? space->base + space->size : NULL;
    space->size += ROUND_UP(size, ALIGNMENT);
    return address;
}

void weights_place(executor *self, weight_space *on_card, weight_space *pinned) {
    for (gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        vector_list list = list_vectors(step);
        for (const vector *each = list.items; each < list.items + OP_MAX_VECTORS; each++)
            if (each->source)
                *each->address = place(on_card, vector_size(each->source));
        step->speeds = place(on_card, speeds_size(step));
        for (gpu_matrix *each = step->matrices; each < step->matrices + step->matrix_count; each++)
            each->form.packed = each->is_borrowed ? self->ops[0].matrices[0].form.packed
                                                  : place(each->is_pinned ? pinned : on_card,
                                                          matrix_packed_size(&each->form));
    }
}

// ---- Uploading, through one pinned stage ----

typedef struct uploader {
    card *gpu;
    pool *workers;
    uint8_t *stage;
    size_t stage_size;
    uint8_t *scratch;
    size_t scratch_size; // of each thread's
    const matrix *weights;
    int first_strip;
    uint8_t *strips; // where that one is packed
} uploader;

static void send_stage(uploader *self, void *to, size_t size) {
    card_upload(self->gpu, to, self->stage, size);
    card_finish(self->gpu);
}

static void pack_strip(void *context, int task, int thread) {
    const uploader *self = context;
    const matrix *weights = self->weights;
    uint8_t *out = self->strips + task * weights->strip_size;
    if (weights->columns % CHUNK_COLUMNS != 0)
        memset(out, 0, weights->strip_size);
    matrix_pack_strip(weights, self->first_strip + task,
                      self->scratch + thread * self->scratch_size, out);
}

static void upload_matrix(uploader *self, const matrix *weights, bool is_pinned) {
    int most = (int)MIN(self->stage_size / weights->strip_size, (size_t)weights->strip_count);
    self->weights = weights;
    for (int first = 0; first < weights->strip_count && !self->gpu->status; first += most) {
        int count = MIN(most, weights->strip_count - first), row = first * GPU_STRIP_ROWS;
        uint8_t *home = weights->packed + first * weights->strip_size;
        self->first_strip = first;
        self->strips = is_pinned ? home : self->stage;
        pool_run(self->workers, count, pack_strip, self);
        tensor_evict_rows(weights->source, row, MIN(count * GPU_STRIP_ROWS, weights->rows - row));
        if (!is_pinned)
            send_stage(self, home, count * weights->strip_size);
    }
}

static void upload_vector(uploader *self, vector each) {
    for (int64_t row = 0; row < tensor_row_count(each.source); row++)
        tensor_decode_row(each.source, row,
                          (float *)self->stage + row * tensor_columns(each.source));
    send_stage(self, *each.address, vector_size(each.source));
}

static void upload_speeds(uploader *self, const gpu_op *step) {
    const rope *rotation = &step->source->attend.rotation;
    int pairs = rotation->dims / 2;
    for (int pair = 0; pair < pairs; pair++) {
        double turns = rotation->frequencies[pair] / (2 * M_PI);
        ((uint64_t *)self->stage)[pair] = (uint64_t)ldexp(turns - floor(turns), 63) << 1;
        self->stage[pairs * sizeof(uint64_t) + pair] = rotation->axes ? rotation->axes[pair] : 0;
    }
    send_stage(self, step->speeds, speeds_size(step));
}

static void upload_op(uploader *self, gpu_op *step) {
    vector_list list = list_vectors(step);
    for (int i = 0; i < OP_MAX_VECTORS; i++)
        if (list.items[i].source)
            upload_vector(self, list.items[i]);
    if (speeds_size(step) > 0)
        upload_speeds(self, step);
    for (const gpu_matrix *each = step->matrices; each < step->matrices + step->matrix_count;
         each++)
        if (!each->is_borrowed)
            upload_matrix(self, &each->form, each->is_pinned);
}

static void size_uploader(const executor *self, uploader *out) {
    for (gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        vector_list list = list_vectors(step);
        out->stage_size = MAX(out->stage_size, speeds_size(step));
        for (int i = 0; i < OP_MAX_VECTORS; i++)
            out->stage_size = MAX(out->stage_size, vector_size(list.items[i].source));
        for (int m = 0; m < step->matrix_count; m++) {
            const matrix *weights = &step->matrices[m].form;
            size_t part = MAX(MIN(matrix_packed_size(weights), STAGE_BYTES), weights->strip_size);
            out->stage_size = MAX(out->stage_size, part);
            out->scratch_size = MAX(out->scratch_size, matrix_pack_scratch_size(weights));
        }
    }
    out->scratch_size = ROUND_UP(out->scratch_size + 1, ALIGNMENT);
}

bool weights_upload(executor *self, brisk_error *error) {
    int threads = MAX(self->config.threads, 1);
    uploader job = {.gpu = self->gpu, .workers = pool_new(threads, error)};
    if (!job.workers)
        return false;
    size_uploader(self, &job);
    job.stage = card_allocate_pinned(self->gpu, job.stage_size);
    job.scratch = malloc(job.scratch_size * (size_t)threads);
    bool ready = job.scratch || error_no_memory(error);
    for (int i = 0; ready && !self->gpu->status && i < self->model->op_count; i++)
        upload_op(&job, &self->ops[i]);
    free(job.scratch);
    card_free_pinned(self->gpu, job.stage);
    pool_free(job.workers);
    return ready && card_check(self->gpu, error);
}
