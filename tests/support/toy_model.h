// Small plans with every kind of op, and a way to run one sequence through any backend.
#pragma once

#include "plan/backend.h"

enum { TOY_TOKENS = 300, TOY_VOCABULARY = 51, TOY_MAX_TENSORS = 80 };

typedef struct toy_shape {
    bool quantised;
    int heads;
    int kv_heads;
    int head_size;
} toy_shape;

typedef struct toy_model {
    plan forward;
    tensor tensors[TOY_MAX_TENSORS];
    int tensor_count;
    uint64_t seed;
} toy_model;

// Two layers with sizes that fill no tile evenly. The first has a window, head norms and biases.
void toy_build(toy_model *toy, toy_shape shape);
// Three layers with all that the first toy lacks: recurrence, experts, sinks, borrowed keys, two
// adapters, and an image from token 120 to 135. Routing depends on the token alone, so that
// rounding never changes it.
void toy_build_hybrid(toy_model *toy, toy_shape shape);
// Seeded weights of any type, which the toy owns. A single row is near 1, as a norm's is.
const tensor *toy_add_tensor(toy_model *toy, quant_type type, int columns, int rows);
void toy_free(toy_model *toy);

typedef struct toy_setting {
    const backend_class *class;
    backend_config config;
    int chunk;
    bool crowded;      // shares its steps with another sequence, and moves to other pages midway
    bool last_only;    // asks for the logits of each chunk's last row only
    bool cut;          // loses tokens from its middle, two thirds of the way
    bool window_pages; // has them, and gives up those behind the window
    int adapter;
} toy_setting;

typedef float toy_logits[TOY_TOKENS][TOY_VOCABULARY];

// In one step, on one thread.
toy_setting toy_plain_setting(const backend_class *class, quant_type kv_type);
// Rows whose logits were not asked for are left as they are.
void toy_run(const toy_model *toy, toy_setting how, toy_logits out);

// The length of the difference, over that of `wanted`.
double relative_error(const float *got, const float *wanted, size_t count);
