// Gets all that an executor needs from the GPU, at once.
#include <stdio.h>
#include <stdlib.h>

#include "backend/cuda/executor.h"

// ---- Kernels. The driver compiles only the modules that are asked for. ----

static cuda_function *matrix_kernel(card *gpu, layout_id id, const char *kind) {
    static const char *const modules[LAYOUT_COUNT] = {
#define MODULE_NAME(name, ...) [LAYOUT_##name] = #name,
        GPU_LAYOUTS(MODULE_NAME)};
    char name[48];
    snprintf(name, sizeof name, "%s_%s", kind, modules[id]);
    return card_kernel(gpu, modules[id], name);
}

static void find_attention(card *gpu, gpu_op *step, shared_kernels *shared) {
    char name[32] = "attend_slabs";
    if (step->heads.size <= ATTEND_SLAB)
        snprintf(name, sizeof name, "attend_%d", step->heads.size);
    step->main = card_kernel(gpu, "attention", name);
    shared->store_heads = card_kernel(gpu, "attention", "store_heads");
    shared->merge_splits = card_kernel(gpu, "attention", "merge_splits");
}

static void find_recurrence(card *gpu, gpu_op *step, shared_kernels *shared) {
    bool small = step->source->recur.key_size <= 128;
    step->main = card_kernel(gpu, "recur", small ? "remember_128" : "remember_256");
    shared->convolve = card_kernel(gpu, "recur", "convolve");
    shared->gate_heads = card_kernel(gpu, "recur", "gate_heads");
}

static void find_op_kernels(card *gpu, gpu_op *step, shared_kernels *shared) {
    for (gpu_matrix *each = step->matrices; each < step->matrices + step->matrix_count; each++) {
        each->embed = matrix_kernel(gpu, each->form.id, "embed");
        each->dot = matrix_kernel(gpu, each->form.id, "dot");
        each->narrow = matrix_kernel(gpu, each->form.id, "narrow");
        each->wide = matrix_kernel(gpu, each->form.id, "wide");
    }
    if (step->source->kind == OP_ATTEND)
        find_attention(gpu, step, shared);
    if (step->source->kind == OP_RECUR)
        find_recurrence(gpu, step, shared);
    if (step->source->kind == OP_EXPERTS && step->matrix_count > 0) {
        shared->route = card_kernel(gpu, "experts", "route");
        shared->sort_choices = card_kernel(gpu, "experts", "sort_choices");
        shared->mix_experts = card_kernel(gpu, "experts", "mix_experts");
    }
}

static void find_kernels(executor *self) {
    card *gpu = self->gpu;
    shared_kernels *shared = &self->kernels;
    shared->prepare = card_kernel(gpu, "rows", "prepare");
    shared->keep_outputs = card_kernel(gpu, "rows", "keep_outputs");
    shared->layer_norm = card_kernel(gpu, "rows", "layer_norm");
    shared->combine = card_kernel(gpu, "rows", "combine");
    shared->pick = card_kernel(gpu, "pick", "pick");
    for (int i = 0; i < self->model->op_count; i++)
        find_op_kernels(gpu, &self->ops[i], shared);
}

// ---- Memory ----

static void *allocate(executor *self, size_t size) {
    return executor_reserve(self, size, &(size_t){0});
}

static void allocate_weights(executor *self) {
    weight_space on_card = {0}, pinned = {0};
    weights_place(self, &on_card, &pinned);
    self->pinned_weights = pinned.size ? card_allocate_pinned(self->gpu, pinned.size) : NULL;
    weights_place(self, &(weight_space){allocate(self, on_card.size)},
                  &(weight_space){self->pinned_weights});
}

static void allocate_pages(executor *self) {
    for (page_kind kind = 0; kind < PAGE_KINDS; kind++) {
        size_t size = self->page_sizes[kind] * (size_t)backend_page_count(&self->config, kind);
        self->pages[kind] = allocate(self, size);
        if (size > 0)
            CARD_CALL(self->gpu, MemsetD8Async, self->pages[kind], 0, size, self->gpu->stream);
    }
}

static void open_flight(executor *self, flight *out) {
    card *gpu = self->gpu;
    out->tables = card_allocate_pinned(gpu, scratch_tables_size(self));
    out->picked = card_allocate_pinned(gpu, (size_t)self->config.max_outputs * sizeof(int32_t));
    CARD_CALL(gpu, EventCreate, &out->started, 0);
    // Waiting sleeps, since the core may be shared and the next step is already queued.
    CARD_CALL(gpu, EventCreate, &out->finished, CUDA_EVENT_BLOCKING_SYNC);
}

bool executor_load(executor *self, card *gpu, brisk_error *error) {
    self->gpu = gpu;
    find_kernels(self);
    allocate_weights(self);
    scratch_reserve(self);
    allocate_pages(self);
    self->logits = card_allocate_pinned(gpu, scratch_logits_size(self));
    size_t hosted = (size_t)self->config.max_rows * (size_t)host_experts_widest(&self->hosted);
    self->hosted_rows = hosted ? card_allocate_pinned(gpu, hosted * sizeof(float)) : NULL;
    self->current = self->flights;
    open_flight(self, &self->flights[0]);
    open_flight(self, &self->flights[1]);
    if (!card_check(gpu, error) || !weights_upload(self, error) ||
        !host_experts_load(&self->hosted, error))
        return false;
    if (!self->model->is_encoder && !self->hosted.cpu)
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
    host_experts_free(&self->hosted);
    card *gpu = self->gpu;
    if (!gpu)
        return;
    card_finish(gpu);
    for (size_t set = 0; set < COUNT_OF(self->graphs); set++)
        for (int i = 0; i < GRAPH_COUNT && self->graphs[set][i]; i++)
            gpu->api->GraphExecDestroy(self->graphs[set][i]);
    for (int i = 0; i < self->allocation_count; i++)
        card_free(gpu, self->allocations[i]);
    card_free_pinned(gpu, self->pinned_weights);
    card_free_pinned(gpu, self->hosted_rows);
    card_free_pinned(gpu, self->logits);
    free_flight(gpu, &self->flights[0]);
    free_flight(gpu, &self->flights[1]);
}
