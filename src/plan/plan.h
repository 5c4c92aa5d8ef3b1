// A model as a list of coarse ops over a few row buffers. Built once, then immutable, and the same
// for every backend. Fusion is declared here, not discovered by the backends.
#pragma once

#include "base/error.h"
#include "store/tensor.h"

enum { PLAN_MAX_BUFFERS = 12, PROJECT_MAX_MATRICES = 3, MAX_HEAD_SIZE = 512 };

// An index into plan.buffer_widths. A buffer holds one f32 row for each token of the batch.
typedef int plan_buffer;

// The batch's input rows are copied here before the first op.
enum { PLAN_INPUT_BUFFER = 0 };

// x * weight / sqrt(mean(x^2) + epsilon). With no weight there is no norm.
typedef struct rms_norm {
    const tensor *weight;
    float epsilon;
} rms_norm;

// (x - mean) * weight / sqrt(variance + epsilon) + bias. The output may be the input.
typedef struct layer_norm_op {
    plan_buffer input;
    plan_buffer output;
    const tensor *weight;
    const tensor *bias;
    float epsilon;
} layer_norm_op;

// Leaves a row as it is if its token is negative.
typedef struct embed_op {
    const tensor *table; // [width, vocabulary]
    plan_buffer output;
} embed_op;

typedef enum project_ending {
    PROJECT_STORE,     // output = the matrices' results, side by side
    PROJECT_ADD,       // output += the one matrix's result
    PROJECT_SILU_GATE, // output = silu(first) * second
} project_ending;

typedef enum activation {
    ACTIVATION_NONE,
    ACTIVATION_GELU,       // x times the normal distribution's integral up to x
    ACTIVATION_GELU_TANH,  // x * sigmoid(1.5958 * (x + 0.044715 * x^3))
    ACTIVATION_GELU_QUICK, // x * sigmoid(1.702 * x)
} activation;

typedef struct project_op {
    plan_buffer input;
    plan_buffer output;
    rms_norm norm; // of the input
    int matrix_count;
    const tensor *matrices[PROJECT_MAX_MATRICES]; // [input width, result width]
    const tensor *biases[PROJECT_MAX_MATRICES];   // or NULL
    project_ending ending;
    activation curve; // of what PROJECT_STORE stores
} project_op;

typedef enum rope_layout {
    ROPE_ADJACENT, // pairs (2i, 2i + 1)
    ROPE_HALVES,   // pairs (i, i + dims / 2)
} rope_layout;

// Pair i of each head turns by position * frequencies[i], and is multiplied by magnitude.
typedef struct rope {
    rope_layout layout;
    int dims; // the head's leading dimensions that turn
    const double *frequencies;
    float magnitude;
} rope;

// Norms and rotates the new queries and keys, stores the new keys and values in the layer's KV
// pages, and attends over what each row sees of its sequence.
typedef struct attend_op {
    plan_buffer input; // the query heads, then the key heads, then the value heads
    plan_buffer output;
    int kv_layer; // counts from 0 over the plan's attend ops; 0 for all of an encoder's
    int heads;
    int kv_heads;
    int head_size;
    rms_norm query_norm; // over each head
    rms_norm key_norm;
    rope rotation;
    float scale; // of the scores
    int window;  // a row sees this many positions, its own included; 0 for all
} attend_op;

// Moves the batch's output rows to the front of these buffers. Later ops run on those rows only.
typedef struct keep_outputs_op {
    int buffer_count;
    plan_buffer buffers[2];
} keep_outputs_op;

// The same into a buffer that is so many times as wide: each output row of the batch is laid side
// by side with the rows that follow it.
typedef struct join_rows_op {
    plan_buffer input;
    plan_buffer output;
} join_rows_op;

typedef enum op_kind {
    OP_EMBED,
    OP_PROJECT,
    OP_ATTEND,
    OP_KEEP_OUTPUTS,
    OP_LAYER_NORM,
    OP_JOIN_ROWS,
} op_kind;

typedef struct op {
    op_kind kind;
    union {
        embed_op embed;
        project_op project;
        attend_op attend;
        keep_outputs_op keep_outputs;
        layer_norm_op layer_norm;
        join_rows_op join_rows;
    };
} op;

typedef struct plan {
    op *ops;
    int op_count;
    int buffer_count;
    int buffer_widths[PLAN_MAX_BUFFERS];
    plan_buffer logits; // written by the last op only, so it needs room for output rows alone
    int kv_layers;
    int vocabulary_size;
    // It takes each sequence whole, in one batch, and rows see those after them too. Its layers,
    // which are all of one shape, use the same KV pages in turn.
    bool is_encoder;
    double *rope_frequencies; // the storage that attend ops point into
} plan;

// For a plan from plan_builder_finish, or a zeroed one.
void plan_free(plan *model);

// Two views of one plan's ops, which own nothing. The first's `logits` is the buffer that carries
// its result into the second, and has a row for every token.
typedef struct plan_halves {
    plan first;
    plan second;
} plan_halves;

// The first gets the embedding and so many layers, fewer than there are; with 0, no op at all.
plan_halves plan_split(const plan *model, int layers);
