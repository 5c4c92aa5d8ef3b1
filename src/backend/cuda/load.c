// Works out what an executor needs, and gets all of it from the GPU at once.
#include <stdio.h>
#include <stdlib.h>

#include "backend/cuda/executor.h"

enum {
    WIDE_WARPS_A_PROCESSOR = 4,
    SPARE_RUNS = 64, // for each sequence, beyond its whole pages: more than cuts ever leave
};

static const packing GPU_PACKING = {GPU_STRIP_ROWS, .bf16_pairs = true, .f16_pairs = true};

// ---- Describing ----

static bool describe_matrix(gpu_op *step, const tensor *source, brisk_error *error) {
    if (tensor_columns(source) % CHUNK_COLUMNS != 0)
        return error_set(error, BRISK_BAD_MODEL,
                         "tensor %s is %lld wide, and the GPU's kernels need a multiple of %d",
                         source->name, (long long)tensor_columns(source), CHUNK_COLUMNS);
    return matrix_describe(source, GPU_PACKING, &step->matrices[step->matrix_count++].form, error);
}

static bool describe_attention(executor *self, gpu_op *step, brisk_error *error) {
    const attend_op *attend = &step->source->attend;
    if (attend->head_size > ATTEND_MAX_SIZE)
        return error_set(error, BRISK_BAD_MODEL,
                         "its heads are %d wide, and the GPU's kernels stop at %d",
                         attend->head_size, ATTEND_MAX_SIZE);
    step->heads = (head_layout){.size = 64,
                                .int8_keys = self->config.key_type == QUANT_Q8_0,
                                .int8_values = self->config.value_type == QUANT_Q8_0};
    while (step->heads.size < attend->head_size)
        step->heads.size *= 2;
    step->kv_offset = self->model->is_encoder ? 0 : self->page_size;
    self->page_size = step->kv_offset + (size_t)attend->kv_heads * (size_t)head_bytes(step->heads);
    int rows = ATTEND_QUERIES / (attend->heads / attend->kv_heads);
    self->tile_rows = MAX(MIN(self->tile_rows, rows), 1);
    return true;
}

static bool describe_op(executor *self, gpu_op *step, brisk_error *error) {
    const op *source = step->source;
    if (source->kind == OP_EMBED)
        return describe_matrix(step, source->embed.table, error);
    if (source->kind == OP_ATTEND)
        return describe_attention(self, step, error);
    for (int m = 0; source->kind == OP_PROJECT && m < source->project.matrix_count; m++) {
        if (!describe_matrix(step, source->project.matrices[m], error))
            return false;
        const op *first = self->model->ops;
        step->matrices[m].is_borrowed =
            first->kind == OP_EMBED && first->embed.table == source->project.matrices[m];
    }
    return true;
}

// Adds up the sizes and, once there is a card, allocates.
static void *reserve(executor *self, size_t size, size_t *total) {
    *total += size;
    return self->gpu ? card_allocate(self->gpu, size) : NULL;
}

static size_t logits_size(const executor *self) {
    return (size_t)self->config.max_outputs * (size_t)self->model->vocabulary_size * sizeof(float);
}

static size_t largest_tables(const executor *self) {
    // Graphs round a step's counts up to a power of two.
    return tables_size((step_room){2 * self->config.max_rows, 2 * self->config.max_outputs},
                       self->most_runs);
}

static size_t reserve_scratch(executor *self) {
    const plan *model = self->model;
    size_t rows = (size_t)self->config.max_rows, total = 0, widest = 0, partial = 0;
    for (const gpu_op *step = self->ops; step < self->ops + model->op_count; step++) {
        if (step->source->kind == OP_PROJECT)
            widest = MAX(widest, (size_t)step->matrices[0].form.columns);
        if (step->source->kind == OP_ATTEND) {
            widest = MAX(widest, (size_t)step->source->attend.heads * (size_t)step->heads.size);
            partial = MAX(partial, (size_t)step->heads.size + PARTIAL_EXTRA);
        }
    }
    for (plan_buffer b = 0; b < model->buffer_count; b++) {
        size_t size = rows * (size_t)model->buffer_widths[b] * sizeof(float);
        self->buffers[b] = reserve(self, b == model->logits ? logits_size(self) : size, &total);
    }
    self->tables = reserve(self, largest_tables(self), &total);
    self->halves = reserve(self, ROUND_UP(rows, WIDE_TOKENS) * widest * sizeof(uint16_t), &total);
    self->scales = reserve(self, rows * sizeof(float), &total);
    self->partials =
        reserve(self, partial * ATTEND_GOAL_WARPS * ATTEND_QUERIES * sizeof(float), &total);
    self->picked = reserve(self, (size_t)self->config.max_outputs * sizeof(int32_t), &total);
    return total;
}

bool executor_describe(executor *self, const plan *model, const backend_config *config,
                       backend_memory *memory, brisk_error *error) {
    size_t sequence_runs = (size_t)DIV_UP(config->context_tokens, KV_PAGE_TOKENS) + SPARE_RUNS;
    *self = (executor){
        .model = model,
        .config = *config,
        .ops = calloc((size_t)model->op_count, sizeof *self->ops),
        .tile_rows = ATTEND_QUERIES,
        .wide_from_warps = WIDE_WARPS_A_PROCESSOR * config->gpu.processors,
        .most_runs = (size_t)(config->max_outputs + 1) * sequence_runs,
    };
    if (!self->ops)
        return error_no_memory(error);
    for (int i = 0; i < model->op_count; i++) {
        self->ops[i].source = &model->ops[i];
        if (!describe_op(self, &self->ops[i], error))
            return false;
    }
    memory->gpu_weights += weights_place(self, NULL);
    memory->gpu_scratch += reserve_scratch(self);
    memory->gpu_page[PAGE_FULL] += self->page_size;
    memory->page[PAGE_FULL] += self->page_size;
    memory->scratch += logits_size(self) + COUNT_OF(self->flights) * largest_tables(self);
    return true;
}

// ---- Loading ----

static cuda_function *matrix_kernel(card *gpu, layout_id id, const char *kind) {
    static const char *const modules[LAYOUT_COUNT] = {
#define MODULE_NAME(name, ...) [LAYOUT_##name] = #name,
        GPU_LAYOUTS(MODULE_NAME)};
    char name[48];
    snprintf(name, sizeof name, "%s_%s", kind, modules[id]);
    return card_kernel(gpu, modules[id], name);
}

static void find_kernels(executor *self) {
    card *gpu = self->gpu;
    self->prepare = card_kernel(gpu, "rows", "prepare");
    self->keep_outputs = card_kernel(gpu, "rows", "keep_outputs");
    self->layer_norm = card_kernel(gpu, "rows", "layer_norm");
    self->store_heads = card_kernel(gpu, "attention", "store_heads");
    self->merge_splits = card_kernel(gpu, "attention", "merge_splits");
    self->pick = card_kernel(gpu, "pick", "pick");
    for (gpu_op *step = self->ops; step < self->ops + self->model->op_count; step++) {
        for (gpu_matrix *each = step->matrices; each < step->matrices + step->matrix_count;
             each++) {
            each->embed = matrix_kernel(gpu, each->form.id, "embed");
            each->dot = matrix_kernel(gpu, each->form.id, "dot");
            each->narrow = matrix_kernel(gpu, each->form.id, "narrow");
            each->wide = matrix_kernel(gpu, each->form.id, "wide");
        }
        if (step->source->kind == OP_ATTEND) {
            char name[32];
            snprintf(name, sizeof name, "attend_%d", step->heads.size);
            step->attend = card_kernel(gpu, "attention", name);
        }
    }
}

static void open_flight(executor *self, flight *out) {
    card *gpu = self->gpu;
    out->tables = card_allocate_pinned(gpu, largest_tables(self));
    out->picked = card_allocate_pinned(gpu, (size_t)self->config.max_outputs * sizeof(int32_t));
    CARD_CALL(gpu, EventCreate, &out->started, 0);
    // Waiting sleeps, since the core may be shared and the next step is already queued.
    CARD_CALL(gpu, EventCreate, &out->finished, CUDA_EVENT_BLOCKING_SYNC);
}

bool executor_load(executor *self, card *gpu, brisk_error *error) {
    self->gpu = gpu;
    find_kernels(self);
    self->weights = card_allocate(gpu, weights_place(self, NULL));
    reserve_scratch(self);
    size_t pool_size = self->page_size * (size_t)self->config.kv_pages;
    self->pages = card_allocate(gpu, pool_size);
    if (pool_size > 0)
        CARD_CALL(gpu, MemsetD8Async, self->pages, 0, pool_size, gpu->stream);
    self->logits = card_allocate_pinned(gpu, logits_size(self));
    self->current = self->flights;
    open_flight(self, &self->flights[0]);
    open_flight(self, &self->flights[1]);
    if (!card_check(gpu, error))
        return false;
    weights_place(self, self->weights);
    if (!weights_upload(self, error))
        return false;
    if (!self->model->is_encoder)
        executor_capture_graphs(self);
    return card_check(gpu, error);
}

static void free_flight(card *gpu, flight *self) {
    card_free_pinned(gpu, self->tables);
    card_free_pinned(gpu, self->picked);
    if (self->started)
        gpu->api->EventDestroy(self->started);
    if (self->finished)
        gpu->api->EventDestroy(self->finished);
}

void executor_free(executor *self) {
    free(self->ops);
    card *gpu = self->gpu;
    if (!gpu)
        return;
    card_finish(gpu);
    for (int i = 0; i < GRAPH_COUNT && self->graphs[i]; i++)
        gpu->api->GraphExecDestroy(self->graphs[i]);
    void *owned[] = {self->weights, self->pages,    self->tables, self->halves,
                     self->scales,  self->partials, self->picked};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        card_free(gpu, owned[i]);
    for (plan_buffer b = 0; b < PLAN_MAX_BUFFERS; b++)
        card_free(gpu, self->buffers[b]);
    card_free_pinned(gpu, self->logits);
    free_flight(gpu, &self->flights[0]);
    free_flight(gpu, &self->flights[1]);
}
