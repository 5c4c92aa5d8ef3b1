#include "plan/builder.h"

#include <stdlib.h>

#include "base/buffer.h"

void plan_add_op(plan_builder *builder, op added) {
    plan *built = &builder->built;
    added.layer = builder->layer;
    built->layers = builder->layer + 1;
    if (ARRAY_RESERVE(built->ops, builder->op_capacity, built->op_count + 1))
        built->ops[built->op_count++] = added;
    else
        builder->out_of_memory = true;
}

plan_buffer plan_add_buffer(plan_builder *builder, int width) {
    plan *built = &builder->built;
    if (built->buffer_count == PLAN_MAX_BUFFERS) {
        builder->out_of_buffers = true;
        return 0;
    }
    built->buffer_widths[built->buffer_count] = width;
    return built->buffer_count++;
}

void plan_widen_buffer(plan_builder *builder, plan_buffer widened, int width) {
    int *widths = builder->built.buffer_widths;
    widths[widened] = MAX(widths[widened], width);
}

void plan_add_embed(plan_builder *builder, embed_op embed) {
    plan_add_op(builder, (op){.kind = OP_EMBED, .embed = embed});
}

void plan_add_project(plan_builder *builder, project_op project) {
    project.matrix_count = 0;
    while (project.matrix_count < PROJECT_MAX_MATRICES && project.matrices[project.matrix_count])
        project.matrix_count++;
    plan_add_op(builder, (op){.kind = OP_PROJECT, .project = project});
}

int plan_add_attend(plan_builder *builder, attend_op attend) {
    plan *built = &builder->built;
    if (!attend.borrows) {
        attend.kv_layer = built->is_encoder ? 0 : built->kv_layers;
        built->kv_layers = attend.kv_layer + 1;
    }
    built->window = MAX(built->window, attend.window);
    plan_add_op(builder, (op){.kind = OP_ATTEND, .attend = attend});
    return attend.kv_layer;
}

void plan_add_recur(plan_builder *builder, recur_op recur) {
    recur.state_layer = builder->built.state_layers++;
    plan_add_op(builder, (op){.kind = OP_RECUR, .recur = recur});
}

void plan_add_combine(plan_builder *builder, combine_op combine) {
    if (combine.input_scale == 0)
        combine.input_scale = 1;
    if (combine.output_scale == 0)
        combine.output_scale = 1;
    plan_add_op(builder, (op){.kind = OP_COMBINE, .combine = combine});
}

void plan_add_experts(plan_builder *builder, experts_op experts) {
    plan_add_op(builder, (op){.kind = OP_EXPERTS, .experts = experts});
}

void plan_add_keep_outputs(plan_builder *builder, keep_outputs_op keep) {
    plan_add_op(builder, (op){.kind = OP_KEEP_OUTPUTS, .keep_outputs = keep});
}

void plan_add_layer_norm(plan_builder *builder, layer_norm_op norm) {
    plan_add_op(builder, (op){.kind = OP_LAYER_NORM, .layer_norm = norm});
}

void plan_add_join_rows(plan_builder *builder, plan_buffer input, plan_buffer output) {
    plan_add_op(builder, (op){.kind = OP_JOIN_ROWS, .join_rows = {input, output}});
}

rope plan_add_rotation(plan_builder *builder, rope rotation) {
    rope_table **slot = builder->built.rotations;
    while (*slot && slot < builder->built.rotations + PLAN_MAX_ROTATIONS - 1)
        slot++;
    builder->out_of_buffers |= *slot != NULL;
    if (!*slot && !(*slot = calloc(1, sizeof **slot))) {
        builder->out_of_memory = true;
        return (rope){0};
    }
    size_t pairs = (size_t)rotation.dims / 2;
    rotation.frequencies =
        memcpy((*slot)->frequencies, rotation.frequencies, pairs * sizeof(double));
    if (rotation.axes)
        rotation.axes = memcpy((*slot)->axes, rotation.axes, pairs);
    return rotation;
}

bool plan_builder_finish(plan_builder *builder, plan_buffer logits, plan *out, brisk_error *error) {
    *out = builder->built;
    out->logits = logits;
    out->vocabulary_size = out->buffer_widths[logits];
    if (builder->out_of_buffers)
        return error_set(error, BRISK_INTERNAL_ERROR,
                         "a plan has room for only %d buffers and %d rotations", PLAN_MAX_BUFFERS,
                         PLAN_MAX_ROTATIONS);
    return !builder->out_of_memory || error_no_memory(error);
}
