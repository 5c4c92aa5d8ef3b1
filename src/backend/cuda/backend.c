// The CUDA backend. The first layers, if they do not fit, run on the CPU backend, which hands their
// output to the GPU. A page is the GPU's part and then the CPU's.
#include <stdio.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "backend/cuda/executor.h"
#include "backend/cuda/self_test.h"

typedef struct gpu_state {
    backend base;
    split_plan halves;
    backend_config cpu_config;
    backend *cpu; // or NULL
    card gpu;
    executor rest;
    char kernels[32];
} gpu_state;

static bool describe(gpu_state *self, const plan *model, const backend_config *config,
                     backend_memory *memory, brisk_error *error) {
    *self = (gpu_state){.base.class = &cuda_backend, .cpu_config = *config};
    *memory = (backend_memory){0};
    self->cpu_config.max_outputs = config->max_rows;
    split_plan *halves = &self->halves;
    bool is_split = config->cpu_layers > 0;
    return split_plan_make(halves, model, config->cpu_layers, error) &&
           (!is_split || cpu_backend.estimate(&halves->first, &self->cpu_config, memory, error)) &&
           executor_describe(&self->rest, &halves->second, is_split ? &halves->carried : NULL,
                             config, memory, error);
}

static bool estimate(const plan *model, const backend_config *config, backend_memory *memory,
                     brisk_error *error) {
    gpu_state self;
    bool described = describe(&self, model, config, memory, error);
    executor_free(&self.rest);
    split_plan_free(&self.halves);
    return described;
}

static void close_backend(backend *base) {
    gpu_state *self = (gpu_state *)base;
    if (!self)
        return;
    executor_free(&self->rest);
    card_close(&self->gpu);
    if (self->cpu)
        cpu_backend.close(self->cpu);
    split_plan_free(&self->halves);
    free(self);
}

static bool load(gpu_state *self, const backend_config *config, brisk_error *error) {
    if (!card_open(&self->gpu, &config->gpu, error) ||
        !self_test(&self->gpu, &self->halves.second, config, error) ||
        !executor_load(&self->rest, &self->gpu, error))
        return false;
    if (config->cpu_layers > 0) {
        self->cpu = cpu_backend.open(&self->halves.first, &self->cpu_config, error);
        if (!self->cpu)
            return false;
    }
    const backend *cpu = self->cpu ? self->cpu : self->rest.hosted.cpu;
    snprintf(self->kernels, sizeof self->kernels, "sm_%d%s%s", card_ptx_capability(&config->gpu),
             cpu ? "+" : "", cpu ? cpu->kernels : "");
    self->base.kernels = self->kernels;
    self->base.kernels_reason = "they have just passed a self-test against the CPU";
    self->base.picked = self->rest.current->picked;
    return true;
}

static backend *open_backend(const plan *model, const backend_config *config, brisk_error *error) {
    gpu_state *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    backend_memory memory;
    if (describe(self, model, config, &memory, error) && load(self, config, error))
        return &self->base;
    close_backend(&self->base);
    return NULL;
}

// No error of the driver's leaves its context in a state to trust.
static bool check(gpu_state *self, brisk_error *error) {
    self->base.lost = !card_check(&self->gpu, error);
    return !self->base.lost;
}

static bool run_cpu_layers(gpu_state *self, const batch *work, brisk_error *error) {
    const float *rows =
        cpu_backend.submit(self->cpu, work, error) ? cpu_backend.wait(self->cpu, error) : NULL;
    if (rows)
        executor_put_rows(&self->rest, &self->halves.carried, MERGE_STORE, 0, work->row_count,
                          rows);
    return rows != NULL;
}

static bool submit(backend *base, const batch *work, brisk_error *error) {
    gpu_state *self = (gpu_state *)base;
    if (!check(self, error) || (self->cpu && !run_cpu_layers(self, work, error)))
        return false;
    if (!executor_submit(&self->rest, work))
        return error_set(error, BRISK_INTERNAL_ERROR, "the batch is larger than was planned for");
    const host_experts *hosted = &self->rest.hosted;
    return check(self, error) && (!hosted->failed || error_set(error, hosted->failure.status, "%s",
                                                               hosted->failure.message));
}

static float *wait_for_outputs(backend *base, brisk_error *error) {
    gpu_state *self = (gpu_state *)base;
    base->busy_seconds += executor_wait(&self->rest);
    base->picked = self->rest.current->picked;
    return check(self, error) ? self->rest.logits : NULL;
}

static bool read_page(backend *base, page_kind kind, int32_t page, int32_t slots, void *bytes,
                      brisk_error *error) {
    gpu_state *self = (gpu_state *)base;
    executor_read_page(&self->rest, kind, page, slots, bytes);
    return check(self, error) &&
           (!self->cpu ||
            cpu_backend.read_page(self->cpu, kind, page, slots,
                                  (uint8_t *)bytes + self->rest.page_sizes[kind], error));
}

static bool write_page(backend *base, page_kind kind, int32_t page, const void *bytes,
                       brisk_error *error) {
    gpu_state *self = (gpu_state *)base;
    executor_write_page(&self->rest, kind, page, bytes);
    return check(self, error) &&
           (!self->cpu ||
            cpu_backend.write_page(self->cpu, kind, page,
                                   (const uint8_t *)bytes + self->rest.page_sizes[kind], error));
}

const backend_class cuda_backend = {
    .device = "GPU",
    .estimate = estimate,
    .open = open_backend,
    .close = close_backend,
    .submit = submit,
    .wait = wait_for_outputs,
    .read_page = read_page,
    .write_page = write_page,
};
