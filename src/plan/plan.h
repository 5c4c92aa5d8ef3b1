// A model as a list of coarse ops over a few row buffers. Built once, then immutable, and the same
// for every backend. Fusion is declared here, not discovered by the backends.
#pragma once

#include "base/error.h"
#include "store/tensor.h"

enum {
    PLAN_MAX_BUFFERS = 16,
    PLAN_MAX_ROTATIONS = 2,
    PROJECT_MAX_MATRICES = 4,
    KEEP_MAX_BUFFERS = 4,
    MAX_HEAD_SIZE = 512,
};

// An index into plan.buffer_widths. A buffer holds one f32 row for each token of the batch, and is
// as wide as its widest use: an op's shapes say how much of a row it reads and writes.
typedef int plan_buffer;

// The batch's input rows are copied here before the first op.
enum { PLAN_INPUT_BUFFER = 0 };

// The part of a buffer's rows that starts at a column.
typedef struct row_slice {
    plan_buffer buffer;
    int first;
} row_slice;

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
    float scale; // 0 for none
} embed_op;

typedef enum project_ending {
    PROJECT_STORE, // output = the curve of the matrices' results, side by side
    PROJECT_ADD,   // output += the one matrix's result
    PROJECT_GATE,  // output = curve(first) * second, with SiLU or tanh GELU
} project_ending;

typedef enum activation {
    ACTIVATION_NONE,
    ACTIVATION_GELU,       // x times the normal distribution's integral up to x
    ACTIVATION_GELU_TANH,  // x * sigmoid(1.5958 * (x + 0.044715 * x^3))
    ACTIVATION_GELU_QUICK, // x * sigmoid(1.702 * x)
    ACTIVATION_SILU,       // x * sigmoid(x)
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
} activation;

typedef struct project_op {
    plan_buffer input;
    plan_buffer output;
    rms_norm norm; // of the input
    int matrix_count;
    const tensor *matrices[PROJECT_MAX_MATRICES]; // [input width, result width]
    const tensor *biases[PROJECT_MAX_MATRICES];   // or NULL
    project_ending ending;
    activation curve;
    int output_column; // where the results start
    int adapter;       // unless 0, only the rows of spans with this adapter are written
} project_op;

typedef enum combine_kind { COMBINE_STORE, COMBINE_ADD, COMBINE_MULTIPLY } combine_kind;

// Value by value, with x = curve(input_scale * normed input), the output becomes x, output + x or
// output * x, and is then multiplied by output_scale. The two slices are the same or do not
// overlap.
typedef struct combine_op {
    combine_kind kind;
    row_slice input;
    row_slice output;
    int width;
    bool spreads;   // the input is one value, used for the whole width
    int norm_width; // each run of so many inputs is normed, here even with no weight; 0 for none
    rms_norm norm;
    activation curve;
    float input_scale; // plan_add_combine takes a scale of 0 for 1
    float output_scale;
    bool inputs_only; // skips the rows that have a token; never after OP_KEEP_OUTPUTS
} combine_op;

enum { EXPERT_ROW_MULTIPLE = 32, MAX_EXPERTS = 1024, MAX_CHOSEN_EXPERTS = 32 };

// Each row goes through the gated FFNs that have its highest scores, the first of equals. Their
// results are weighted by the softmax of the scores, and added to the output, which may be the
// input.
typedef struct experts_op {
    plan_buffer input;
    plan_buffer scores; // one for each expert
    plan_buffer output;
    rms_norm norm; // of the input
    int count;
    int chosen;
    bool weighs_all;      // the softmax is over every expert, not just the chosen
    const tensor *scales; // [count], of the weights; or NULL
    // Stacks, [columns, rows, count], with rows a multiple of EXPERT_ROW_MULTIPLE.
    const tensor *gates;
    const tensor *ups;
    const tensor *downs;
    // [rows, count]; all or none.
    const tensor *gate_biases;
    const tensor *up_biases;
    const tensor *down_biases;
    activation curve; // of the gate
    // Unless 0, gates are held below it, and ups within it either way and then raised by 1.
    float limit;
} experts_op;

typedef enum rope_layout {
    ROPE_ADJACENT, // pairs (2i, 2i + 1)
    ROPE_HALVES,   // pairs (i, i + dims / 2)
} rope_layout;

// Pair i of each head turns by position * frequencies[i], and is multiplied by magnitude. If the
// batch has geometry, the position is shifted along the pair's axis.
typedef struct rope {
    rope_layout layout;
    int dims; // the head's leading dimensions that turn
    const double *frequencies;
    float magnitude;
    const uint8_t *axes; // one for each pair, or NULL for all 0
} rope;

// Norms and rotates the new queries and keys, stores the new keys and values in the layer's KV
// pages, and attends over what each row sees of its sequence.
typedef struct attend_op {
    plan_buffer input; // the query heads, then the key heads, then the value heads
    plan_buffer output;
    int kv_layer; // counts from 0 over the ops that store; 0 for all of an encoder's
    int heads;
    int kv_heads;
    int head_size;
    rms_norm query_norm; // over each head
    rms_norm key_norm;
    rope rotation;
    float scale;         // of the scores
    int window;          // a row sees this many positions, its own included; 0 for all
    const tensor *sinks; // [heads]: one more score in each softmax, which has no value; or NULL
    // It has only queries, and reads what an earlier op of the same shape, window and rotation
    // stored in kv_layer. Only such an op may follow OP_KEEP_OUTPUTS.
    bool borrows;
} attend_op;

enum { RECUR_TAPS = 4, RECUR_SIZE_MULTIPLE = 16, RECUR_MAX_SIZE = 256 };

// The gated delta rule. Its input is the queries and the keys, [key_heads][key_size] each; the
// values and the gates, [value_heads][value_size] each; then a strength and a pace for each value
// head. Value head h uses query and key head h % key_heads.
//
// Queries, keys and values first go through the convolution, over this row and the three before it,
// and SiLU. Each query and key head is divided by sqrt(sum(x^2) + 1e-6), and a query by
// sqrt(key_size) too. Then, with S a head's [key_size][value_size] memory:
//     S *= exp(decay_rate * softplus(pace + decay_bias))
//     S += key x (value - key . S) * sigmoid(strength)
//     output = norm(query . S) * silu(gate)
// A sequence's state is each S and the convolution's last three inputs, all zero at position 0.
typedef struct recur_op {
    plan_buffer input; // may be overwritten
    plan_buffer output;
    int state_layer; // counts from 0 over the plan's recur ops
    int key_heads;
    int value_heads;
    int key_size; // both are multiples of RECUR_SIZE_MULTIPLE
    int value_size;
    const tensor *convolution;  // [RECUR_TAPS, channels], the oldest tap first
    const tensor *decay_rates;  // [value_heads], negative
    const tensor *decay_biases; // [value_heads]
    rms_norm norm;              // over each value head
} recur_op;

static inline int recur_channels(const recur_op *recur) {
    return 2 * recur->key_heads * recur->key_size + recur->value_heads * recur->value_size;
}

static inline size_t recur_state_floats(const recur_op *recur) {
    return (size_t)(RECUR_TAPS - 1) * recur_channels(recur) +
           (size_t)recur->value_heads * recur->key_size * recur->value_size;
}

// Moves the batch's output rows to the front of these buffers. Later ops run on those rows only.
typedef struct keep_outputs_op {
    int buffer_count;
    plan_buffer buffers[KEEP_MAX_BUFFERS];
} keep_outputs_op;

// The same into a buffer that is so many times as wide: each output row of the batch is laid side
// by side with the rows that follow it. A plan may join several buffers, one after the other.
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
    OP_COMBINE,
    OP_EXPERTS,
    OP_RECUR,
} op_kind;

typedef struct op {
    op_kind kind;
    int layer; // ops before the first layer or after the last count as part of it
    union {
        embed_op embed;
        project_op project;
        attend_op attend;
        keep_outputs_op keep_outputs;
        layer_norm_op layer_norm;
        join_rows_op join_rows;
        combine_op combine;
        experts_op experts;
        recur_op recur;
    };
} op;

typedef struct rope_table {
    double frequencies[MAX_HEAD_SIZE / 2];
    uint8_t axes[MAX_HEAD_SIZE / 2];
} rope_table;

typedef struct plan {
    op *ops;
    int op_count;
    int buffer_count;
    int buffer_widths[PLAN_MAX_BUFFERS];
    plan_buffer logits; // used after OP_KEEP_OUTPUTS only, so it needs room for output rows alone
    // Unless 0, each input row of a batch goes on past the input buffer's width, to fill this one.
    plan_buffer more_inputs;
    int layers;
    int kv_layers;
    int state_layers;
    int window; // the longest of the attend ops'
    int vocabulary_size;
    // It takes each sequence whole, in one batch, and rows see those after them too. Its layers,
    // which are all of one shape, use the same KV pages in turn.
    bool is_encoder;
    rope_table *rotations[PLAN_MAX_ROTATIONS]; // what attend ops point into
} plan;

// For a plan from plan_builder_finish, or a zeroed one.
void plan_free(plan *model);

// The multiply-adds with weights that an op takes for one row of no adapter.
double op_products(const op *step);
