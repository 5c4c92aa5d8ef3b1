// Runs a plan, or the end of one, wholly on a GPU. One thread drives it.
#pragma once

#include "backend/cuda/card.h"
#include "backend/cuda/host_experts.h"
#include "backend/cuda/tables.h"
#include "backend/pack/matrix.h"
#include "plan/backend.h"

enum {
    GRAPH_COUNT = 7,          // for decoding up to 1, 2, 4 ... 64 sequences
    ATTEND_GOAL_TEAMS = 1024, // contexts are split until about this many have work
    MOST_ALLOCATIONS = PLAN_MAX_BUFFERS + 24,
};

typedef struct gpu_matrix {
    matrix form;      // its `packed` is an address that the device can read
    bool is_borrowed; // from the embedding, whose tensor it is too
    bool is_pinned;   // in the host's memory: a large table, of which a step reads a few rows
    float *bias;
    cuda_function *embed;
    cuda_function *dot;
    cuda_function *narrow;
    cuda_function *wide;
} gpu_matrix;

enum { EXPERT_GATES, EXPERT_UPS, EXPERT_DOWNS, EXPERT_STACKS };

// An op's weights and kernels. Every pointer but source is an address on the device.
typedef struct gpu_op {
    const op *source;
    gpu_matrix matrices[PROJECT_MAX_MATRICES];
    int matrix_count;
    float *norm; // the op's one norm, or the queries'
    float *norm_bias;
    float *key_norm;
    float *sinks;
    float *expert_scales;
    float *convolution;
    float *decay_rates;
    float *decay_biases;
    uint64_t *speeds; // followed by the axes
    head_layout heads;
    page_kind pool;
    size_t page_offset;  // of the layer
    cuda_function *main; // the kernel that suits its heads
} gpu_op;

// All that a step's launches depend on. A graph's is the largest of the steps that it serves.
typedef struct step_shape {
    step_counts all;
    step_counts kept;
    int32_t tile_rows; // the most
    uint64_t adapters; // a union of adapter_bit
    int32_t first_op;  // as in the batch
    int32_t end_op;
} step_shape;

// Adapters may share a bit, which costs only idle launches.
static inline uint64_t adapter_bit(int32_t adapter) {
    return adapter ? (uint64_t)1 << adapter % 64 : 0;
}

// A step on its way through the GPU. Two take turns, so that one is ready when the other ends.
typedef struct flight {
    uint8_t *tables; // pinned, as is picked
    size_t size;
    step_room room;
    int32_t *picked;
    cuda_event *started;
    cuda_event *finished;
} flight;

typedef struct shared_kernels {
    cuda_function *prepare, *keep_outputs, *layer_norm, *combine, *pick;
    cuda_function *store_heads, *merge_splits;
    cuda_function *route, *sort_choices, *mix_experts;
    cuda_function *convolve, *gate_heads;
} shared_kernels;

// On the device, as in an experts_job.
typedef struct experts_scratch {
    token_group *choices;
    token_group *groups;
    float *shares;
    int32_t *slots;
    int32_t *slot_count;
    float *hidden;
    float *results;
} experts_scratch;

typedef struct executor {
    const plan *model;
    backend_config config;
    gpu_op *ops;
    row_format intake; // of the rows that it is given
    bool follows_cpu;  // those come from earlier layers, and not from the batch
    host_experts hosted;
    uint64_t adapters; // that the plan has
    int tile_rows;
    int wide_from_warps; // the fewest that fill the GPU with the wide kernels
    size_t page_sizes[PAGE_KINDS];
    size_t most_runs;

    card *gpu;
    shared_kernels kernels;
    cuda_runnable *graphs[2][GRAPH_COUNT]; // without the adapters' ops, and with them

    // On the device.
    void *allocations[MOST_ALLOCATIONS];
    int allocation_count;
    uint8_t *pages[PAGE_KINDS];
    row_array buffers[PLAN_MAX_BUFFERS];
    uint8_t *tables;
    uint16_t *halves; // of a projection's input, or of the queries
    float *scales;
    float *partials;
    experts_scratch experts;
    float *crossing; // CROSSING_ROWS on their way to or from the host
    int32_t *picked;

    // Pinned.
    uint8_t *pinned_weights;
    float *logits;
    float *hosted_rows;
    flight flights[2];
    flight *current;
    bool is_ahead; // the other flight is under way, as a guess at the next step
} executor;

// describe.c. It needs no GPU, and adds to *memory. The plan must outlive the executor. `carried`
// is what earlier layers hand over, or NULL if there are none.
bool executor_describe(executor *self, const plan *model, const row_format *carried,
                       const backend_config *config, backend_memory *memory, brisk_error *error);

// scratch.c. Reserving adds up sizes and, once there is a card, allocates.
void *executor_reserve(executor *self, size_t size, size_t *total);
size_t scratch_reserve(executor *self);
size_t scratch_logits_size(const executor *self);
size_t scratch_tables_size(const executor *self);

// load.c
bool executor_load(executor *self, card *gpu, brisk_error *error);
// After describing, whatever came of it.
void executor_free(executor *self);

// weights.c
typedef struct weight_space {
    uint8_t *base; // NULL to learn only the size
    size_t size;
} weight_space;

void weights_place(executor *self, weight_space *on_card, weight_space *pinned);
bool weights_upload(executor *self, brisk_error *error);

// launch.c
void executor_launch(executor *self, const step_shape *shape);
void executor_capture_graphs(executor *self);

// crossing.c. Rows go between the host, where they have the format, and the buffers. Those that
// are got must be pinned, and are there once the stream has finished.
enum { CROSSING_ROWS = 256 };
void executor_put_rows(executor *self, const row_format *format, merge_kind merge, int32_t first,
                       int32_t count, const float *rows);
void executor_get_rows(executor *self, const row_format *format, int32_t count, float *rows);

// Whether rows of the format are just those of one buffer, and can be copied straight to it.
static inline bool executor_takes_whole(const executor *self, const row_format *format) {
    return format->part_count == 1 &&
           format->width == self->buffers[format->parts[0].buffer].stride;
}

// flight.c. Failures are the card's. A batch that is too large gives false.
bool executor_submit(executor *self, const batch *work);
// Returns the seconds that the step took on the GPU. Its results are in logits and current->picked.
double executor_wait(executor *self);

// pages.c, as for a backend.
void executor_copy_page(executor *self, page_copy copy);
void executor_read_page(executor *self, page_kind kind, int32_t page, int32_t slots,
                        uint8_t *bytes);
void executor_write_page(executor *self, page_kind kind, int32_t page, const uint8_t *bytes);
