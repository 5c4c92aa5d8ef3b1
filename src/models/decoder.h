// The transformer that the families share, and the parts from which one can make its own layers.
// Failures go to the reader's error.
#pragma once

#include "models/decoder_config.h"
#include "plan/builder.h"

typedef struct decoder {
    weight_reader from;
    const decoder_config *config;
    plan_builder builder; // its layer is the one being added
    plan_buffer residual;
    plan_buffer heads;  // the input of attention or recurrence
    plan_buffer mixed;  // their output
    plan_buffer hidden; // the inside of an FFN
    plan_buffer scores; // of experts
    plan_buffer spare[2];
    plan_buffer layer_inputs; // what each layer adds, side by side
    rope rotations[2];        // both by whether the layer slides
    int last_kv_layers[2];
} decoder;

// Either may be NULL.
typedef struct decoder_hooks {
    void (*start)(decoder *self);     // after the embedding
    void (*add_layer)(decoder *self); // in place of decoder_add_attention and decoder_add_ffn
} decoder_hooks;

// Whatever the result, *out is the caller's to free.
void decoder_build(weight_reader from, const decoder_config *config, decoder_hooks hooks,
                   plan *out);

// ---- Weights of the present layer ----

weight_id decoder_id(const decoder *self, weight_role role);
bool decoder_has(const decoder *self, weight_role role);
const tensor *decoder_take(decoder *self, weight_role role, int columns, int rows);
rms_norm decoder_take_norm(decoder *self, weight_role role, int width);
// Gives a projection its next matrix, with that matrix's bias if the files have one.
void decoder_take_matrix(decoder *self, project_op *project, weight_role role, weight_shape shape);
// The same for the rows of one matrix that the files hold in place of several.
typedef struct matrix_part {
    weight_role role;
    row_choice rows;
    folder_order order; // of those rows, where a folder has them by themselves
} matrix_part;
void decoder_take_parts(decoder *self, project_op *project, weight_role role, weight_shape shape,
                        const matrix_part *parts, int part_count);

// ---- Ops ----

// Widens the output to suit.
void decoder_project(decoder *self, project_op project);
// Adds the product to the residual, or stores it in any other buffer.
void decoder_project_to(decoder *self, plan_buffer input, weight_role role, weight_shape shape,
                        plan_buffer output);
// Called once a layer has stored all that it does. With the last of that, rows that want no logits
// have nothing left to give.
void decoder_end_storing(decoder *self);

// These read the residual, and their results go to `output` as for decoder_project_to.
void decoder_add_attention(decoder *self, plan_buffer output);
void decoder_add_dense_ffn(decoder *self, plan_buffer output);
// Adds the layer's dense FFN or its experts to the residual.
void decoder_add_ffn(decoder *self);

// decoder_experts.c. The op has the layer's stacks and settings, and lacks its buffers and norm.
experts_op decoder_take_experts(decoder *self);
void decoder_add_experts(decoder *self);
