#include "plan/builder.h"

#include <stdlib.h>

#include "base/buffer.h"

static void add_op(plan_builder *builder, op added) {
    plan *built = &builder->built;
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

void plan_add_embed(plan_builder *builder, embed_op embed) {
    add_op(builder, (op){.kind = OP_EMBED, .embed = embed});
}

void plan_add_project(plan_builder *builder, project_op project) {
    project.matrix_count = 0;
    while (project.matrix_count < PROJECT_MAX_MATRICES && project.matrices[project.matrix_count])
        project.matrix_count++;
    add_op(builder, (op){.kind = OP_PROJECT, .project = project});
}

void plan_add_attend(plan_builder *builder, attend_op attend) {
    plan *built = &builder->built;
    attend.kv_layer = built->is_encoder ? 0 : built->kv_layers;
    built->kv_layers = attend.kv_layer + 1;
    add_op(builder, (op){.kind = OP_ATTEND, .attend = attend});
}

void plan_add_keep_outputs(plan_builder *builder, plan_buffer first, plan_buffer second) {
    keep_outputs_op keep = {.buffer_count = 2, .buffers = {first, second}};
    add_op(builder, (op){.kind = OP_KEEP_OUTPUTS, .keep_outputs = keep});
}

void plan_add_layer_norm(plan_builder *builder, layer_norm_op norm) {
    add_op(builder, (op){.kind = OP_LAYER_NORM, .layer_norm = norm});
}

void plan_add_join_rows(plan_builder *builder, plan_buffer input, plan_buffer output) {
    add_op(builder, (op){.kind = OP_JOIN_ROWS, .join_rows = {input, output}});
}

const double *plan_add_frequencies(plan_builder *builder, const double *frequencies, int count) {
    double *copy = malloc(count * sizeof *copy);
    if (copy)
        memcpy(copy, frequencies, count * sizeof *copy);
    else
        builder->out_of_memory = true;
    builder->built.rope_frequencies = copy;
    return copy;
}

bool plan_builder_finish(plan_builder *builder, plan_buffer logits, plan *out, brisk_error *error) {
    *out = builder->built;
    out->logits = logits;
    out->vocabulary_size = out->buffer_widths[logits];
    if (builder->out_of_buffers)
        return error_set(error, BRISK_INTERNAL_ERROR, "a plan has room for only %d buffers",
                         PLAN_MAX_BUFFERS);
    return !builder->out_of_memory || error_no_memory(error);
}

void plan_free(plan *model) {
    free(model->ops);
    free(model->rope_frequencies);
    *model = (plan){0};
}
