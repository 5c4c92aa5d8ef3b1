// A model's RoPE settings, and the frequencies that follow from them.
#pragma once

#include "models/weights.h"
#include "plan/batch.h"
#include "plan/plan.h"

enum { MAX_CONTEXT_TOKENS = 1 << 30 };

typedef enum rope_scaling { ROPE_UNSCALED, ROPE_LINEAR, ROPE_YARN, ROPE_LONG } rope_scaling;

// Numbers are floats, as in GGUF, so that a folder and its conversion give the same frequencies.
typedef struct rope_config {
    int dims;
    float base;
    float magnitude;
    rope_scaling scaling;
    float factor;
    int original_context;
    struct {
        float beta_fast;
        float beta_slow;
        bool truncate;
    } yarn;
    const tensor *divisors;  // one for each pair, or NULL: how GGUF stores the other scalings
    int sections[ROPE_AXES]; // how many pairs turn along each axis, if there are several
} rope_config;

typedef struct rope_demand {
    int head_size;
    int context;       // as the files state it
    int asked_context; // or 0
} rope_demand;

// Where the layers differ, it reads what those without a window use.
void rope_config_read(weight_reader from, rope_demand demand, rope_config *out);
void rope_config_read_sections(const model_settings *source, const int usual[ROPE_AXES],
                               rope_config *out);
// The result points into the table.
rope rope_config_rotation(const rope_config *config, rope_layout layout, rope_table *table);
// The magnitude that goes with the scaling unless the model gives another.
float rope_config_usual_magnitude(const rope_config *config);
