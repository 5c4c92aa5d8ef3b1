// Assembling a plan. A zeroed builder is empty; failures wait for plan_builder_finish.
#pragma once

#include "plan/plan.h"

typedef struct plan_builder {
    plan built;
    size_t op_capacity;
    bool out_of_memory;
    bool out_of_buffers;
} plan_builder;

plan_buffer plan_add_buffer(plan_builder *builder, int width);
void plan_add_embed(plan_builder *builder, embed_op embed);
// Fills in matrix_count.
void plan_add_project(plan_builder *builder, project_op project);
// Fills in kv_layer.
void plan_add_attend(plan_builder *builder, attend_op attend);
void plan_add_keep_outputs(plan_builder *builder, plan_buffer first, plan_buffer second);
void plan_add_layer_norm(plan_builder *builder, layer_norm_op norm);
void plan_add_join_rows(plan_builder *builder, plan_buffer input, plan_buffer output);
// Returns the plan's own copy. A plan has one table, so call this once.
const double *plan_add_frequencies(plan_builder *builder, const double *frequencies, int count);

// Hands the plan over, even on failure, for plan_free to release.
bool plan_builder_finish(plan_builder *builder, plan_buffer logits, plan *out, brisk_error *error);
