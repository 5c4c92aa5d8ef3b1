// The work in one step of a model, counted from its shapes.
#pragma once

#include "plan/backend.h"

// Each of `streams` sequences holds `depth` tokens and takes `tokens` more, the last with logits.
// One token of decoding is {.streams = 1, .tokens = 1, .depth = N}.
typedef struct step_shape {
    int32_t streams;
    int32_t tokens;
    int32_t depth;
} step_shape;

typedef struct step_cost {
    double bytes;         // read from memory: the weights that are used, and each stream's cache
    double multiply_adds; // over all rows

    // The parts of those.
    double weight_bytes; // as they lie in memory, which is more than in the file if widened
    double products[QUANT_TYPE_LIMIT]; // multiply-adds with weights of each format
    double attention;                  // multiply-adds with keys and values, or with a state
} step_cost;

// On a GPU, weights count as they lie in the file.
step_cost cost_of_step(const plan *forward, const backend_config *config, step_shape shape);
// Any thread may call it.
step_cost cost_of_engine_step(const brisk_engine *engine, step_shape shape);
