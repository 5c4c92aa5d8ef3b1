// The towers that read square tiles, CLIP and SigLIP, and the projectors that follow them.
#include "models/vision/tower.h"

static void add_embedding(tower *self, vision_model *eyes) {
    int width = self->config->width;
    bool has_class = self->config->family == VISION_LLAVA;
    plan_buffer patches = plan_add_buffer(&self->builder, tower_patch_columns(self->config));
    self->residual = plan_add_buffer(&self->builder, width);
    float *table, *class_row = NULL;
    eyes->position_table =
        tower_copy(self, tower_take(self, VISION_POSITIONS, width, eyes->most_rows), &table);
    if (has_class)
        tower_copy(self, tower_take(self, VISION_CLASS, width, 1), &class_row);
    for (int i = 0; table && class_row && i < width; i++)
        table[i] += class_row[i];
    plan_add_embed(&self->builder, (embed_op){eyes->position_table, self->residual});
    tower_add_patches(self, patches);
    if (has_class)
        tower_add_norm(self, VISION_FIRST_NORM, self->residual, self->residual);
}

// ---- Projectors. Each takes a token's patches side by side, and returns its result. ----

static plan_buffer add_matrix(tower *self, vision_role role, plan_buffer input, activation curve) {
    int columns = self->builder.built.buffer_widths[input];
    int rows = tower_count_rows(self, role, columns);
    plan_buffer output = plan_add_buffer(&self->builder, rows);
    tower_add_project(self, (tower_matrix){role, columns, rows},
                      (project_op){.input = input, .output = output, .curve = curve});
    return output;
}

static plan_buffer add_llava_projector(tower *self, plan_buffer joined, vision_model *eyes) {
    plan_buffer once =
        add_matrix(self, VISION_PROJECTOR_FIRST, joined, self->config->projector_curve);
    plan_buffer twice = add_matrix(self, VISION_PROJECTOR_SECOND, once, ACTIVATION_NONE);
    int width = self->builder.built.buffer_widths[twice];
    float *newline = NULL;
    if (self->config->unpads &&
        vision_weight_find(self->source, (vision_weight){VISION_NEWLINE_ROW}))
        tower_copy(self, tower_take(self, VISION_NEWLINE_ROW, width, 1), &newline);
    eyes->newline = newline;
    return twice;
}

// Folds the row in half until its first patch is the mean of all.
static void add_pooling(tower *self, plan_buffer joined) {
    int width = self->config->width, all = self->config->shuffle * self->config->shuffle;
    for (int left = all; left > 1; left -= left / 2)
        plan_add_combine(&self->builder,
                         (combine_op){COMBINE_ADD,
                                      {joined, (left - left / 2) * width},
                                      {joined},
                                      left / 2 * width,
                                      .output_scale = left == 2 ? 1 / (float)all : 1});
}

// A folder stores the weight less 1.
static rms_norm take_pooled_norm(const tower *self) {
    int width = self->config->width;
    float *values;
    const tensor *weight =
        tower_copy(self, tower_take(self, VISION_POOLED_NORM, width, 1), &values);
    for (int i = 0; values && !settings_are_gguf(self->source) && i < width; i++)
        values[i] += 1;
    return (rms_norm){weight, self->config->epsilon};
}

// Both formats store the matrix with a row for each input.
static const tensor *take_pooled_projection(const tower *self) {
    int width = self->config->width;
    const tensor *found =
        vision_weight_find(self->source, (vision_weight){VISION_POOLED_PROJECTION});
    int rows = found ? (int)MIN(tensor_columns(found), VISION_MAX_ROWS) : 1;
    const tensor *stored = tower_take(self, VISION_POOLED_PROJECTION, rows, width);
    float *values, *column;
    const tensor *made = tower_make_matrix(self, stored, width, rows, &values);
    tower_make_matrix(self, stored, rows, 1, &column);
    for (int i = 0; column && i < width; i++) {
        tensor_decode_row(stored, i, column);
        for (size_t row = 0; row < (size_t)rows; row++)
            values[row * width + i] = column[row];
    }
    return made;
}

static plan_buffer add_gemma_projector(tower *self, plan_buffer joined) {
    add_pooling(self, joined);
    const tensor *weights = take_pooled_projection(self);
    plan_buffer output =
        plan_add_buffer(&self->builder, weights ? (int)tensor_row_count(weights) : 1);
    plan_add_project(&self->builder,
                     (project_op){joined, output, take_pooled_norm(self), .matrices = {weights}});
    return output;
}

static plan_buffer add_projector(tower *self, vision_model *eyes) {
    const vision_config *config = self->config;
    if (config->family != VISION_LLAVA)
        tower_add_norm(self, VISION_LAST_NORM, self->residual, self->residual);
    plan_buffer joined =
        plan_add_buffer(&self->builder, config->width * config->shuffle * config->shuffle);
    plan_add_join_rows(&self->builder, self->residual, joined);
    if (config->family == VISION_LLAVA)
        return add_llava_projector(self, joined, eyes);
    if (config->family == VISION_GEMMA)
        return add_gemma_projector(self, joined);
    return add_matrix(self, VISION_CONNECTOR, joined, ACTIVATION_NONE);
}

void vision_build_clip(const model_settings *source, vision_model *eyes) {
    const vision_config *config = &eyes->config;
    tower self = {.source = source, .config = config, .builder.built.is_encoder = true};
    int side = config->tiling.tile_size / config->patch_size;
    eyes->most_rows = (config->family == VISION_LLAVA) + side * side;
    eyes->most_tokens = side * side / (config->shuffle * config->shuffle);
    add_embedding(&self, eyes);
    tower_begin_layers(&self);
    for (; self.layer < config->layers && settings_ok(source); self.layer++)
        tower_add_layer(&self);
    plan_buffer last = add_projector(&self, eyes);
    plan_builder_finish(&self.builder, last, &eyes->tower, source->error);
}
