// What the CPU backend's files share. The thread that calls submit owns it all; during a parallel
// loop, each task writes only its own thread's scratch and its own part of the output.
#pragma once

#include "backend/cpu/kernels.h"
#include "base/pool.h"
#include "base/region.h"
#include "plan/backend.h"

enum { GATES, UPS, DOWNS, EXPERT_MATRICES }; // an experts op's matrices

// An op's weights, ready for the kernels.
typedef struct cpu_op {
    const op *source;
    int matrix_count;
    matrix matrices[PROJECT_MAX_MATRICES];
    float *biases[PROJECT_MAX_MATRICES]; // padded to whole strips
    float *norm;                         // of its input, its queries or a recurrence's output
    union {
        float *norm_bias;
        float *expert_scales;
        struct {
            float *key_norm;
            float *sinks;
        };
        struct {
            float *taps; // [RECUR_TAPS][channels]
            float *decay_rates;
            float *decay_biases;
        };
    };
    // Where its layer's keys and values, or its state, lie.
    page_kind pool;
    size_t page_offset;
} cpu_op;

// Bytes of scratch that an op needs.
typedef struct scratch_need {
    size_t shared;
    size_t each_thread;
} scratch_need;

// Where a row lies in its sequence.
typedef struct row_place {
    const batch_span *span;
    const kv_run *run;            // NULL if the plan has no attention
    const row_geometry *geometry; // or NULL
    int32_t slot;
    int32_t position;
    int32_t last_seen; // the last position that it attends to
} row_place;

// Each row's cosines and sines for one rotation: see heads.c.
typedef struct turn_table {
    const rope *rotation; // NULL until they are computed for this step's rows
    float *turns;
} turn_table;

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
    region pages[PAGE_KINDS];
    size_t page_sizes[PAGE_KINDS];

    // In scratch.
    float *buffers[PLAN_MAX_BUFFERS];
    size_t strides[PLAN_MAX_BUFFERS]; // in floats
    uint8_t *shared_scratch;
    uint8_t *thread_scratch;
    size_t thread_scratch_size;
    row_place *places;
    turn_table turn_tables[PLAN_MAX_ROTATIONS];

    // The step in progress.
    const batch *work;
    int row_count;            // falls to the batch's output_count at OP_KEEP_OUTPUTS
    const turn_table *turned; // the running attend op's
} cpu_state;

static inline float *buffer_row(const cpu_state *cpu, plan_buffer buffer, int row) {
    return cpu->buffers[buffer] + (size_t)row * cpu->strides[buffer];
}

static inline void *thread_scratch(const cpu_state *cpu, int thread) {
    return cpu->thread_scratch + (size_t)thread * cpu->thread_scratch_size;
}

static inline uint8_t *layer_page(const cpu_state *cpu, const cpu_op *step, int32_t page) {
    return cpu->pages[step->pool].data + (size_t)page * cpu->page_sizes[step->pool] +
           step->page_offset;
}

// load.c. Describing needs only model, config and set, and allocates only cpu->ops.
bool cpu_describe(cpu_state *cpu, backend_memory *memory, brisk_error *error);
bool cpu_load(cpu_state *cpu, const backend_memory *memory, brisk_error *error);

// rows.c: the ops that work on each row by itself.
void rows_place(cpu_state *cpu);
void rows_take_inputs(cpu_state *cpu);
void rows_embed(cpu_state *cpu, const cpu_op *step);
void rows_layer_norm(cpu_state *cpu, const cpu_op *step);
void rows_combine(cpu_state *cpu, const cpu_op *step);
void rows_keep_outputs(cpu_state *cpu, const keep_outputs_op *keep);
void rows_join(cpu_state *cpu, const join_rows_op *join);

// project.c
scratch_need project_scratch(const cpu_state *cpu, const cpu_op *step);
void project_run(cpu_state *cpu, const cpu_op *step);

// experts.c
scratch_need experts_scratch(const cpu_state *cpu, const cpu_op *step);
void experts_run(cpu_state *cpu, const cpu_op *step);

// recur.c
scratch_need recur_scratch(void);
void recur_run(cpu_state *cpu, const cpu_op *step);

// pages.c
void pages_lay_out(cpu_state *cpu);
void pages_copy(cpu_state *cpu);
bool pages_read(backend *self, page_kind kind, int32_t page, int32_t slots, void *bytes,
                brisk_error *error);
bool pages_write(backend *self, page_kind kind, int32_t page, const void *bytes,
                 brisk_error *error);

// heads.c: each head's norm and rotation, and its place in the KV pages.
kv_shape head_shape(const cpu_state *cpu, const attend_op *attend);
size_t head_page_size(kv_shape shape);
uint8_t *head_keys(const cpu_state *cpu, const cpu_op *step, const kv_run *run, int kv_head);
uint8_t *head_values(kv_shape shape, uint8_t *keys);
void heads_turn(cpu_state *cpu, const rope *rotation);
void heads_store(cpu_state *cpu, const cpu_op *step);
// The queries of one row and KV head, [group][shape.size], ready to meet keys with that offset.
void heads_queries(const cpu_state *cpu, const cpu_op *step, int row, int kv_head, int32_t offset,
                   float *queries);

// attention.c. With outputs_only, rows that want no logits store their keys and values and stop.
scratch_need attention_scratch(const cpu_state *cpu, const cpu_op *step);
void attention_run(cpu_state *cpu, const cpu_op *step, bool outputs_only);
