// Building a vision transformer's plan: what the families have in common. Failures go to
// source->error, and a tensor is then NULL.
#pragma once

#include "models/vision/parts.h"
#include "plan/builder.h"

typedef struct tower {
    const model_settings *source;
    const vision_config *config;
    plan_builder builder;
    int layer; // in the names of the tensors that are taken
    rope rotation;
    vision_role up;
    vision_role down;
    int ffn_width;
    plan_buffer residual; // [width]
    plan_buffer normed;   // [width], and then what attention gives
    plan_buffer qkv;      // [3 * width]
    plan_buffer hidden;   // [ffn_width], or wider
} tower;

// A matrix from one buffer to another, with any bias that it has.
typedef struct tower_matrix {
    vision_role role;
    int columns;
    int rows;
} tower_matrix;

const tensor *tower_take(const tower *self, vision_role role, int columns, int rows);
// Of a matrix with so many columns; 1 on failure.
int tower_count_rows(const tower *self, vision_role role, int columns);
// Zeros, in memory that lasts as long as the files. *values is NULL on failure.
const tensor *tower_make_matrix(const tower *self, const tensor *named_after, int columns, int rows,
                                float **values);
// The same with a tensor's values.
const tensor *tower_copy(const tower *self, const tensor *source, float **values);

void tower_add_project(tower *self, tower_matrix shape, project_op project);
void tower_add_norm(tower *self, vision_role role, plan_buffer input, plan_buffer output);
// The width of a row of patches.
int tower_patch_columns(const vision_config *config);
// Adds what the patch kernel makes of them to the residual.
void tower_add_patches(tower *self, plan_buffer patches);
// Adds the buffers that layers need besides the residual.
void tower_begin_layers(tower *self);
void tower_add_layer(tower *self);
