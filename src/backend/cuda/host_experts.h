// Experts that stay on the CPU, while the rest of their layers runs on the GPU. One CPU backend
// holds them all, as a plan that it runs a layer at a time.
#pragma once

#include "plan/backend.h"
#include "plan/split.h"

typedef struct host_experts {
    plan model; // has no ops if no experts stay
    backend_config config;
    backend *cpu;
    const float **inputs;
    int32_t *tokens;
    bool failed; // in some run, with this error
    brisk_error failure;
} host_experts;

static inline bool stays_on_host(const op *step, const backend_config *config) {
    return step->kind == OP_EXPERTS && step->layer < config->cpu_expert_layers;
}

// Adds to *memory. Free it whatever comes of that.
bool host_experts_describe(host_experts *self, const plan *model, const backend_config *config,
                           backend_memory *memory, brisk_error *error);
bool host_experts_load(host_experts *self, brisk_error *error);
void host_experts_free(host_experts *self);

// Of the rows that an op takes, and of those that it gives to be added to its output.
row_format host_experts_intake(const host_experts *self, const experts_op *experts);
row_format host_experts_yield(const host_experts *self, const experts_op *experts);
// Of either.
int host_experts_widest(const host_experts *self);

// Runs the index-th of the ops that stay. The result is valid until the next run; NULL on failure.
const float *host_experts_run(host_experts *self, int index, const float *rows, int32_t count);
