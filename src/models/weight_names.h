// What a model's tensors do, and what each format calls them.
#pragma once

#include "store/store.h"

typedef enum weight_role {
    WEIGHT_UNNAMED, // a part of another that no file holds by itself
    // Outside the layers
    WEIGHT_EMBEDDING,
    WEIGHT_OUTPUT_NORM,
    WEIGHT_OUTPUT,
    WEIGHT_ROPE_DIVISORS,
    WEIGHT_ROPE_LONG_DIVISORS,
    WEIGHT_ROPE_SHORT_DIVISORS,
    WEIGHT_LAYER_EMBEDDING,
    WEIGHT_LAYER_PROJECTION,
    WEIGHT_LAYER_PROJECTION_NORM,
    // Attention
    WEIGHT_ATTENTION_NORM,
    WEIGHT_QUERY,
    WEIGHT_KEY,
    WEIGHT_VALUE,
    WEIGHT_QUERY_KEY_VALUE,
    WEIGHT_QUERY_NORM,
    WEIGHT_KEY_NORM,
    WEIGHT_SINKS,
    WEIGHT_ATTENTION_OUTPUT,
    WEIGHT_AFTER_ATTENTION_NORM,
    // Recurrence
    WEIGHT_RECUR_INPUT,
    WEIGHT_RECUR_GATE,
    WEIGHT_RECUR_INPUT_GATE,
    WEIGHT_RECUR_STRENGTH,
    WEIGHT_RECUR_PACE,
    WEIGHT_RECUR_STRENGTH_PACE,
    WEIGHT_RECUR_CONVOLUTION,
    WEIGHT_RECUR_DECAY_RATES,
    WEIGHT_RECUR_DECAY_BIASES,
    WEIGHT_RECUR_NORM,
    WEIGHT_RECUR_OUTPUT,
    // The FFN
    WEIGHT_FFN_NORM,
    WEIGHT_BEFORE_FFN_NORM,
    WEIGHT_GATE,
    WEIGHT_UP,
    WEIGHT_GATE_UP,
    WEIGHT_DOWN,
    WEIGHT_AFTER_FFN_NORM,
    // Experts
    WEIGHT_ROUTER,
    WEIGHT_ROUTER_NORM,
    WEIGHT_EXPERT_GATES,
    WEIGHT_EXPERT_UPS,
    WEIGHT_EXPERT_GATES_UPS,
    WEIGHT_EXPERT_DOWNS,
    WEIGHT_EXPERT_SCALES,
    WEIGHT_ONE_GATE,
    WEIGHT_ONE_UP,
    WEIGHT_ONE_DOWN,
    WEIGHT_SHARED_ROUTER,
    WEIGHT_SHARED_GATE,
    WEIGHT_SHARED_UP,
    WEIGHT_SHARED_DOWN,
    WEIGHT_BEFORE_EXPERTS_NORM,
    WEIGHT_AFTER_EXPERTS_NORM,
    WEIGHT_BESIDE_EXPERTS_NORM,
    // The end of a Gemma 4 layer
    WEIGHT_LAYER_INPUT_GATE,
    WEIGHT_LAYER_INPUT_OUTPUT,
    WEIGHT_LAYER_INPUT_NORM,
    WEIGHT_LAYER_SCALE,
} weight_role;

typedef enum weight_kind {
    WEIGHT_MAIN,
    WEIGHT_BIAS,
    WEIGHT_CODES, // MXFP4's two parts in safetensors
    WEIGHT_EXPONENTS,
    WEIGHT_ADAPTER_IN, // LoRA's two matrices
    WEIGHT_ADAPTER_OUT,
} weight_kind;

typedef struct weight_id {
    weight_role role;
    int layer; // ignored for a role outside the layers
    weight_kind kind;
    int expert; // for the roles of one
} weight_id;

typedef struct weight_name {
    char text[160];
} weight_name;

// The usual one. A role that folders lack has its GGUF name there.
weight_name weight_name_of(weight_id id, store_format format);
// Under any of its names; NULL if the files lack it.
tensor *weight_find(store *files, weight_id id);
// Whether a folder's tensor is of a part that sees or hears, and not of the language model.
bool weight_is_of_tower(const char *name);
