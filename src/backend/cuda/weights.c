// Gives each weight its place on the GPU, and packs and copies it there.
#include <math.h>
#include <stdlib.h>

#include "backend/cuda/executor.h"
#include "base/pool.h"

enum { ALIGNMENT = 256, STAGE_BYTES = 32 << 20 };

// One of an op's norms or biases.
typedef struct vector {
    const tensor *source; // or NULL
    float **address;
} vector;

enum { OP_MAX_VECTORS = 1 + PROJECT_MAX_MATRICES };

static int list_vectors(gpu_op *step, vector out[OP_MAX_VECTORS]) {
    const op *source = step->source;
    if (source->kind == OP_ATTEND) {
        out[0] = (vector){source->attend.query_norm.weight, &step->norm};
        out[1] = (vector){source->attend.key_norm.weight, &step->key_norm};
        return 2;
    }
    if (source->kind == OP_LAYER_NORM) {
        out[0] = (vector){source->layer_norm.weight, &step->norm};
        out[1] = (vector){source->layer_norm.bias, &step->norm_bias};
        return 2;
    }
    if (source->kind != OP_PROJECT)
        return 0;
    out[0] = (vector){source->project.norm.weight, &step->norm};
    for (int m = 0; m < step->matrix_count; m++)
        out[1 + m] = (vector){source->project.biases[m], &step->matrices[m].bias};
    return 1 + step->matrix_count;
}

static size_t vector_size(const tensor *source) {
    return (size_t)tensor_columns(source) * sizeof(float);
}

static size_t speeds_size(const gpu_op *step) {
    const op *source = step->source;
    return source->kind == OP_ATTEND ? source->attend.rotation.dims / 2 * sizeof(uint64_t) : 0;
}

static void *place(uint8_t *base, size_t *used, size_t size) {
    void *address = base ? base + *used : NULL;
    *used += ROUND_UP(size, ALIGNMENT);
    return address;
}

size_t weights_place(executor *self, uint8_t *base) {
    size_t used = 0;
    for (gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        vector vectors[OP_MAX_VECTORS];
        for (int i = list_vectors(step, vectors) - 1; i >= 0; i--)
            if (vectors[i].source)
                *vectors[i].address = place(base, &used, vector_size(vectors[i].source));
        step->speeds = place(base, &used, speeds_size(step));
        for (gpu_matrix *each = step->matrices; each < step->matrices + step->matrix_count; each++)
            each->form.packed = each->is_borrowed
                                    ? self->ops[0].matrices[0].form.packed
                                    : place(base, &used, matrix_packed_size(&each->form));
    }
    return used;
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
    int first_strip; // in the stage
} uploader;

static void send_stage(uploader *self, void *to, size_t size) {
    card_upload(self->gpu, to, self->stage, size);
    card_finish(self->gpu);
}

static void pack_strip(void *context, int task, int thread) {
    const uploader *self = context;
    matrix_pack_strip(self->weights, self->first_strip + task,
                      self->scratch + thread * self->scratch_size,
                      self->stage + task * self->weights->strip_size);
}

static void upload_matrix(uploader *self, const matrix *weights) {
    int most = (int)MIN(self->stage_size / weights->strip_size, (size_t)weights->strip_count);
    self->weights = weights;
    for (int first = 0; first < weights->strip_count && !self->gpu->status; first += most) {
        int count = MIN(most, weights->strip_count - first), row = first * GPU_STRIP_ROWS;
        self->first_strip = first;
        pool_run(self->workers, count, pack_strip, self);
        tensor_evict_rows(weights->source, row, MIN(count * GPU_STRIP_ROWS, weights->rows - row));
        send_stage(self, weights->packed + first * weights->strip_size,
                   count * weights->strip_size);
    }
}

static void upload_speeds(uploader *self, const gpu_op *step) {
    const rope *rotation = &step->source->attend.rotation;
    for (int pair = 0; pair < rotation->dims / 2; pair++) {
        double turns = rotation->frequencies[pair] / (2 * M_PI);
        ((uint64_t *)self->stage)[pair] = (uint64_t)ldexp(turns - floor(turns), 63) << 1;
    }
    send_stage(self, step->speeds, speeds_size(step));
}

static void upload_op(uploader *self, gpu_op *step) {
    vector vectors[OP_MAX_VECTORS];
    for (int i = list_vectors(step, vectors) - 1; i >= 0; i--) {
        if (vectors[i].source) {
            tensor_decode_row(vectors[i].source, 0, (float *)self->stage);
            send_stage(self, *vectors[i].address, vector_size(vectors[i].source));
        }
    }
    if (speeds_size(step) > 0)
        upload_speeds(self, step);
    for (int m = 0; m < step->matrix_count; m++)
        if (!step->matrices[m].is_borrowed)
            upload_matrix(self, &step->matrices[m].form);
}

static void size_uploader(const executor *self, uploader *out) {
    out->stage_size = MAX_HEAD_SIZE * sizeof(uint64_t);
    for (const gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        for (int m = 0; m < step->matrix_count; m++) {
            const matrix *weights = &step->matrices[m].form;
            size_t part = MAX(MIN(matrix_packed_size(weights), STAGE_BYTES), weights->strip_size);
            size_t bias_or_norm = (size_t)MAX(weights->rows, weights->columns) * sizeof(float);
            out->stage_size = MAX(out->stage_size, MAX(part, bias_or_norm));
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
