// What the CPU backend's files share. The thread that calls submit owns it all; during a parallel
// loop, each task writes only its own thread's scratch and its own part of the output.
#pragma once

#include "backend/cpu/kernels.h"
#include "base/pool.h"
#include "base/region.h"
#include "plan/backend.h"

// An op's weights, ready for the kernels.
typedef struct cpu_op {
    const op *source;
    matrix matrices[PROJECT_MAX_MATRICES];
    float *biases[PROJECT_MAX_MATRICES]; // padded to whole strips
    float *norm;                         // a layer norm's, a projection's input's or the queries'
    float *norm_bias;
    float *key_norm;
    size_t kv_offset; // of the layer within a page
} cpu_op;

// Bytes of scratch that an op needs.
typedef struct scratch_need {
    size_t shared;
    size_t each_thread;
} scratch_need;

// Where a row's key and value go.
typedef struct row_place {
    int32_t page;
    int32_t slot;
    int32_t position;
    int32_t offset;    // of its kv_run
    int32_t last_seen; // the last position that it attends to
} row_place;

typedef struct cpu_state {
    backend base;
    const plan *model;
    backend_config config;
    const kernel_set *set;
    const cpu_kernels *kernels;
    bool streams_unaided; // when memory is the limit, prefetching only slows this CPU down
    pool *workers;
    cpu_op *ops;

    region weights;
    region scratch;
    region kv;
    size_t page_size;

    // In scratch.
    float *buffers[PLAN_MAX_BUFFERS];
    size_t strides[PLAN_MAX_BUFFERS]; // in floats
    uint8_t *shared_scratch;
    uint8_t *thread_scratch;
    size_t thread_scratch_size;
    row_place *places;
    float *turns; // each row's cosines and sines: see heads.c

    // The step in progress.
    const batch *work;
    int row_count;      // falls to the batch's output_count at OP_KEEP_OUTPUTS
    const rope *turned; // what `turns` was computed for
} cpu_state;

static inline float *buffer_row(const cpu_state *cpu, plan_buffer buffer, int row) {
    return cpu->buffers[buffer] + (size_t)row * cpu->strides[buffer];
}

static inline void *thread_scratch(const cpu_state *cpu, int thread) {
    return cpu->thread_scratch + (size_t)thread * cpu->thread_scratch_size;
}

// load.c. Describing needs only model, config and set, and allocates only cpu->ops.
bool cpu_describe(cpu_state *cpu, backend_memory *memory, brisk_error *error);
bool cpu_load(cpu_state *cpu, const backend_memory *memory, brisk_error *error);

// rows.c: the ops that work on each row by itself.
void rows_take_inputs(cpu_state *cpu);
void rows_embed(cpu_state *cpu, const cpu_op *step);
void rows_layer_norm(cpu_state *cpu, const cpu_op *step);
void rows_keep_outputs(cpu_state *cpu, const keep_outputs_op *keep);
void rows_join(cpu_state *cpu, const join_rows_op *join);

// project.c
scratch_need project_scratch(const cpu_state *cpu, const cpu_op *step);
void project_run(cpu_state *cpu, const cpu_op *step);

// heads.c: each head's norm and rotation, and its place in the KV pages.
kv_shape head_shape(const cpu_state *cpu, const attend_op *attend);
size_t head_page_size(kv_shape shape);
uint8_t *head_keys(const cpu_state *cpu, const cpu_op *step, int32_t page, int kv_head);
uint8_t *head_values(kv_shape shape, uint8_t *keys);
void heads_place_rows(cpu_state *cpu);
void heads_store(cpu_state *cpu, const cpu_op *step);
// The queries of one row and KV head, [group][shape.size], ready to meet keys with that offset.
void heads_queries(const cpu_state *cpu, const cpu_op *step, int row, int kv_head, int32_t offset,
                   float *queries);

// attention.c. With outputs_only, rows that want no logits store their keys and values and stop.
scratch_need attention_scratch(const cpu_state *cpu, const cpu_op *step);
void attention_run(cpu_state *cpu, const cpu_op *step, bool outputs_only);
