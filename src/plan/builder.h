// Assembling a plan. A zeroed builder is empty; failures wait for plan_builder_finish.
#pragma once

#include "plan/plan.h"

typedef struct plan_builder {
    plan built;
    size_t op_capacity;
    int layer; // given to the ops that are added
    bool out_of_memory;
    bool out_of_buffers;
} plan_builder;

plan_buffer plan_add_buffer(plan_builder *builder, int width);
void plan_widen_buffer(plan_builder *builder, plan_buffer widened, int width);
// Adds an op as it is, but for its layer.
void plan_add_op(plan_builder *builder, op added);
void plan_add_embed(plan_builder *builder, embed_op embed);
// Fills in matrix_count.
void plan_add_project(plan_builder *builder, project_op project);
// Fills in kv_layer, unless it borrows, and returns that.
int plan_add_attend(plan_builder *builder, attend_op attend);
// Fills in state_layer.
void plan_add_recur(plan_builder *builder, recur_op recur);
void plan_add_combine(plan_builder *builder, combine_op combine);
void plan_add_experts(plan_builder *builder, experts_op experts);
void plan_add_keep_outputs(plan_builder *builder, keep_outputs_op keep);
void plan_add_layer_norm(plan_builder *builder, layer_norm_op norm);
void plan_add_join_rows(plan_builder *builder, plan_buffer input, plan_buffer output);
// Returns the same, pointing into the plan's own copy of its tables.
rope plan_add_rotation(plan_builder *builder, rope rotation);

// Hands the plan over, even on failure, for plan_free to release.
bool plan_builder_finish(plan_builder *builder, plan_buffer logits, plan *out, brisk_error *error);
