// What the files that launch ops share.
#pragma once

#include "backend/cuda/executor.h"

// The last three fall to the outputs' at OP_KEEP_OUTPUTS.
typedef struct launcher {
    executor *self;
    const step_shape *shape;
    step_tables tables; // on the device
    int hosted_count;   // of the ops run on the CPU so far
    row_tables live;
    const int32_t *row_count; // the true one, on the device
    step_counts room;
} launcher;

static inline curve_kind curve_of(activation curve) {
    static const curve_kind kinds[] = {
        [ACTIVATION_NONE] = CURVE_NONE,           [ACTIVATION_GELU] = CURVE_GELU,
        [ACTIVATION_GELU_TANH] = CURVE_GELU_TANH, [ACTIVATION_GELU_QUICK] = CURVE_GELU_QUICK,
        [ACTIVATION_SILU] = CURVE_SILU,           [ACTIVATION_SIGMOID] = CURVE_SIGMOID,
        [ACTIVATION_TANH] = CURVE_TANH,
    };
    return kinds[curve];
}

// Whole warps, up to ROW_THREADS.
static inline int threads_for(int items) {
    return MIN(ROUND_UP(items, WARP_LANES), ROW_THREADS);
}

static inline row_array columns_from(row_array rows, int first) {
    return (row_array){rows.values + first, rows.stride};
}

// launch.c. It chooses run_width if that is 0.
void launch_combine_job(const executor *self, combine_job job, int32_t rows);

// launch_matrices.c
void launch_embed(const launcher *step, const gpu_op *embed);
void launch_project(const launcher *step, const gpu_op *project);
void launch_experts(const launcher *step, const gpu_op *experts);

// launch_context.c
void launch_attend(const launcher *step, const gpu_op *attend);
void launch_recur(const launcher *step, const gpu_op *recur);
