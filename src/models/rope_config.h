// A model's RoPE settings, and the frequencies that follow from them.
#pragma once

#include "models/weights.h"
#include "plan/plan.h"

enum { MAX_CONTEXT_TOKENS = 1 << 30 };

typedef enum rope_scaling { ROPE_UNSCALED, ROPE_LINEAR, ROPE_YARN } rope_scaling;

// Numbers are floats, as in GGUF, so that a folder and its conversion give the same frequencies.
typedef struct rope_config {
    int dims;
    float base;
    float magnitude;
    rope_scaling scaling;
    float factor;
    struct {
        int original_context;
        float beta_fast;
        float beta_slow;
        bool truncate;
    } yarn;
    // One for each pair: how GGUF stores Llama 3's scaling.
    bool has_divisors;
    float divisors[MAX_HEAD_SIZE / 2];
} rope_config;

void rope_config_read(const model_settings *source, weight_list *weights, int head_size,
                      int context, rope_config *out);
// Fills dims / 2 values, in radians for each position.
void rope_config_frequencies(const rope_config *config, double *frequencies);
// The magnitude that goes with the scaling unless the model gives another.
float rope_config_usual_magnitude(const rope_config *config);
