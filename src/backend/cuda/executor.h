// Runs a plan, or the end of one, wholly on a GPU. One thread drives it.
#pragma once

#include "backend/cuda/card.h"
#include "backend/cuda/tables.h"
#include "backend/pack/matrix.h"
#include "plan/backend.h"

enum {
    GRAPH_COUNT = 7,          // for decoding up to 1, 2, 4 ... 64 sequences
    ATTEND_GOAL_WARPS = 1024, // contexts are split until about this many have work
};

typedef struct gpu_matrix {
    matrix form;      // its `packed` is an address on the device
    bool is_borrowed; // from the embedding, whose tensor it is too
    float *bias;
    cuda_function *embed;
    cuda_function *dot;
    cuda_function *narrow;
    cuda_function *wide;
} gpu_matrix;

// An op's weights and kernels. Every pointer but source is an address on the device.
typedef struct gpu_op {
    const op *source;
    gpu_matrix matrices[PROJECT_MAX_MATRICES];
    int matrix_count;
    float *norm; // a layer norm's, a projection's input's or the queries'
    float *norm_bias;
    float *key_norm;
    uint64_t *speeds;
    head_layout heads;
    size_t kv_offset; // of the layer within a page
    cuda_function *attend;
} gpu_op;

// A step on its way through the GPU. Two take turns, so that one is ready when the other ends.
typedef struct flight {
    uint8_t *tables; // pinned, as is picked
    size_t size;
    step_room room;
    int32_t first_op; // as in the batch
    int32_t end_op;
    int32_t *picked;
    cuda_event *started;
    cuda_event *finished;
} flight;

typedef struct executor {
    const plan *model;
    backend_config config;
    gpu_op *ops;
    int tile_rows;
    int wide_from_warps; // the fewest that fill the GPU with the wide kernels
    size_t page_size;
    size_t most_runs;

    card *gpu;
    cuda_function *prepare;
    cuda_function *keep_outputs;
    cuda_function *layer_norm;
    cuda_function *store_heads;
    cuda_function *merge_splits;
    cuda_function *pick;
    cuda_runnable *graphs[GRAPH_COUNT];

    // On the device.
    uint8_t *weights;
    uint8_t *pages;
    float *buffers[PLAN_MAX_BUFFERS];
    uint8_t *tables;
    uint16_t *halves; // of a projection's input, or of the queries
    float *scales;
    float *partials;
    int32_t *picked;

    float *logits; // pinned
    flight flights[2];
    flight *current;
    bool is_ahead; // the other flight is under way, as a guess at the next step
} executor;

// load.c. Describing needs no GPU, and adds to *memory. The plan must outlive the executor.
bool executor_describe(executor *self, const plan *model, const backend_config *config,
                       backend_memory *memory, brisk_error *error);
bool executor_load(executor *self, card *gpu, brisk_error *error);
// After describing, whatever came of it.
void executor_free(executor *self);

// weights.c. Placing gives addresses from `base` on, and returns the size; with NULL, only that.
size_t weights_place(executor *self, uint8_t *base);
bool weights_upload(executor *self, brisk_error *error);

// launch.c
void executor_launch(executor *self, const flight *shape, int32_t tile_count, bool all_outputs);
void executor_capture_graphs(executor *self);

// flight.c. Failures are the card's. A batch that is too large gives false.
bool executor_submit(executor *self, const batch *work);
// Returns the seconds that the step took on the GPU. Its results are in logits and current->picked.
double executor_wait(executor *self);

// pages.c, as for a backend.
void executor_read_page(executor *self, int32_t page, int32_t slots, uint8_t *bytes);
void executor_write_page(executor *self, int32_t page, const uint8_t *bytes);
