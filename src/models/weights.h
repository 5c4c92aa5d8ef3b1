// Finding a model's tensors by what they do, whichever format names them, and checking their
// shapes.
#pragma once

#include "models/settings.h"

typedef enum weight_role {
    WEIGHT_EMBEDDING,
    WEIGHT_OUTPUT_NORM,
    WEIGHT_OUTPUT,
    WEIGHT_ROPE_DIVISORS,
    WEIGHT_ATTENTION_NORM,
    WEIGHT_QUERY,
    WEIGHT_KEY,
    WEIGHT_VALUE,
    WEIGHT_QUERY_NORM,
    WEIGHT_KEY_NORM,
    WEIGHT_ATTENTION_OUTPUT,
    WEIGHT_FFN_NORM,
    WEIGHT_GATE,
    WEIGHT_UP,
    WEIGHT_DOWN,
} weight_role;

typedef struct weight_id {
    weight_role role;
    int layer; // ignored for a role outside the layers
    bool bias;
} weight_id;

typedef struct weight_name {
    char text[80];
} weight_name;

typedef struct weight {
    weight_id id;
    tensor *source;
} weight;

// The tensors that a plan uses, each once. The owner frees items.
typedef struct weight_list {
    weight *items;
    size_t count;
    size_t capacity;
} weight_list;

weight_name weight_name_of(weight_id id, store_format format);
// NULL if the files lack it.
tensor *weight_find(const model_settings *source, weight_id id);
// Lists a tensor that must be there with this shape; a vector has one row. NULL on failure.
const tensor *weights_take(weight_list *list, const model_settings *source, weight_id id,
                           int columns, int rows);
// A tensor that nothing uses suggests a variant of the family that would compute something else.
void weights_warn_of_unused(const weight_list *list, store *files);
