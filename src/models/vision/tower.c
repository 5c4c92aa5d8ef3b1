// The plan of a vision transformer, CLIP's or SigLIP's, and of the projector that follows it.
#include <math.h>
#include <stdlib.h>

#include "models/vision/parts.h"
#include "plan/builder.h"

enum { PATCH_COLUMNS_STEP = 32 };

typedef struct tower {
    const model_settings *source;
    const vision_config *config;
    plan_builder builder;
    int layer; // being added
    vision_role up;
    vision_role down;
    plan_buffer residual; // [width]
    plan_buffer normed;   // [width], and then what attention gives
    plan_buffer qkv;      // [3 * width]
    plan_buffer hidden;   // [ffn width]
} tower;

static int width_of(const tower *self, plan_buffer rows) {
    return self->builder.built.buffer_widths[rows];
}

static const tensor *take(const tower *self, vision_role role, bool bias, int columns, int rows) {
    return vision_weight_take(self->source, (vision_weight){role, self->layer, bias}, columns,
                              rows);
}

static const tensor *take_any_bias(const tower *self, vision_role role, int rows) {
    bool present = vision_weight_find(self->source, (vision_weight){role, self->layer, true});
    return present ? take(self, role, true, rows, 1) : NULL;
}

// The buffer for what a matrix makes of another.
static plan_buffer add_result_buffer(tower *self, vision_role role, plan_buffer input) {
    const tensor *weights = take(self, role, false, width_of(self, input), 0);
    return plan_add_buffer(&self->builder, weights ? (int)tensor_row_count(weights) : 1);
}

// The roles of several matrices follow each other.
static void add_project(tower *self, vision_role first, int count, project_op project) {
    int rows = width_of(self, project.output) / count;
    for (int m = 0; m < count; m++) {
        project.matrices[m] = take(self, first + m, false, width_of(self, project.input), rows);
        project.biases[m] = take_any_bias(self, first + m, rows);
    }
    plan_add_project(&self->builder, project);
}

static void add_norm(tower *self, vision_role role, plan_buffer output) {
    int width = self->config->width;
    plan_add_layer_norm(&self->builder,
                        (layer_norm_op){self->residual, output, take(self, role, false, width, 1),
                                        take(self, role, true, width, 1), self->config->epsilon});
}

static void add_layer(tower *self) {
    const vision_config *config = self->config;
    int head_size = config->width / config->heads;
    add_norm(self, VISION_ATTENTION_NORM, self->normed);
    add_project(self, VISION_QUERY, 3, (project_op){.input = self->normed, .output = self->qkv});
    plan_add_attend(&self->builder, (attend_op){.input = self->qkv,
                                                .output = self->normed,
                                                .heads = config->heads,
                                                .kv_heads = config->heads,
                                                .head_size = head_size,
                                                .scale = (float)(1 / sqrt(head_size))});
    add_project(
        self, VISION_ATTENTION_OUTPUT, 1,
        (project_op){.input = self->normed, .output = self->residual, .ending = PROJECT_ADD});
    add_norm(self, VISION_FFN_NORM, self->normed);
    add_project(
        self, self->up, 1,
        (project_op){.input = self->normed, .output = self->hidden, .curve = config->curve});
    add_project(
        self, self->down, 1,
        (project_op){.input = self->hidden, .output = self->residual, .ending = PROJECT_ADD});
}

// Returns the plan's last buffer.
static plan_buffer add_projector(tower *self) {
    const vision_config *config = self->config;
    bool is_llava = config->family == VISION_LLAVA;
    if (!is_llava)
        add_norm(self, VISION_LAST_NORM, self->residual);
    plan_buffer joined =
        plan_add_buffer(&self->builder, config->width * config->shuffle * config->shuffle);
    plan_add_join_rows(&self->builder, self->residual, joined);

    vision_role first = is_llava ? VISION_PROJECTOR_FIRST : VISION_CONNECTOR;
    plan_buffer once = add_result_buffer(self, first, joined);
    add_project(self, first, 1,
                (project_op){.input = joined, .output = once, .curve = config->projector_curve});
    if (!is_llava)
        return once;
    plan_buffer twice = add_result_buffer(self, VISION_PROJECTOR_SECOND, once);
    add_project(self, VISION_PROJECTOR_SECOND, 1, (project_op){.input = once, .output = twice});
    return twice;
}

// ---- What is made at load ----

static void *allocate(const tower *self, size_t count, size_t size) {
    void *memory = settings_ok(self->source) ? calloc(count, size) : NULL;
    if (!memory && settings_ok(self->source))
        error_no_memory(self->source->error);
    return memory;
}

// Copies a tensor's values as floats, `columns` of them to each row of a matrix that may be wider.
static float *copy_matrix(const tower *self, const tensor *source, int columns, int padded,
                          tensor *out) {
    if (!source)
        return NULL;
    int64_t pieces = columns / tensor_columns(source), rows = tensor_row_count(source) / pieces;
    float *values = allocate(self, (size_t)rows * padded, sizeof *values);
    for (int64_t i = 0; values && i < rows * pieces; i++)
        tensor_decode_row(source, i,
                          values + i / pieces * padded + i % pieces * tensor_columns(source));
    *out = (tensor){source->name, QUANT_F32, QUANT_F32, 2, {padded, rows, 1, 1}, (uint8_t *)values};
    return values;
}

static void make_position_table(const tower *self, vision_model *eyes) {
    int width = self->config->width;
    float *table = copy_matrix(self, take(self, VISION_POSITIONS, false, width, eyes->row_count),
                               width, width, &eyes->position_table);
    if (self->config->family != VISION_LLAVA)
        return;
    float *class_row =
        copy_matrix(self, take(self, VISION_CLASS, false, width, 1), width, width, &(tensor){0});
    for (int i = 0; table && class_row && i < width; i++)
        table[i] += class_row[i];
    free(class_row);
}

// Attention does not mind the order of rows, so the patches that make one token are put together,
// and pixel shuffle only has to join them.
static void order_rows(const tower *self, vision_model *eyes) {
    const vision_config *config = self->config;
    int side = config->tiling.tile_size / config->patch_size, shuffle = config->shuffle;
    int group = shuffle * shuffle, first = config->family == VISION_LLAVA;
    eyes->row_count = first + side * side;
    eyes->tile_tokens = side * side / group;
    eyes->positions = allocate(self, (size_t)eyes->row_count, sizeof *eyes->positions);
    eyes->output_rows = allocate(self, (size_t)eyes->tile_tokens, sizeof *eyes->output_rows);
    for (int token = 0; eyes->output_rows && token < eyes->tile_tokens; token++) {
        int top = token / (side / shuffle) * shuffle, left = token % (side / shuffle) * shuffle;
        eyes->output_rows[token] = first + token * group;
        for (int i = 0; i < group; i++)
            eyes->positions[first + token * group + i] =
                first + (top + i / shuffle) * side + left + i % shuffle;
    }
}

static void add_embedding(tower *self, vision_model *eyes) {
    const vision_config *config = self->config;
    int columns = IMAGE_CHANNELS * config->patch_size * config->patch_size;
    int padded = ROUND_UP(columns, PATCH_COLUMNS_STEP);
    plan_buffer patches = plan_add_buffer(&self->builder, padded); // PLAN_INPUT_BUFFER
    self->residual = plan_add_buffer(&self->builder, config->width);
    copy_matrix(self, take(self, VISION_PATCHES, false, columns, config->width), columns, padded,
                &eyes->patch_matrix);
    make_position_table(self, eyes);
    plan_add_embed(&self->builder, (embed_op){&eyes->position_table, self->residual});
    bool is_llava = config->family == VISION_LLAVA;
    project_op project = {
        .input = patches,
        .output = self->residual,
        .matrices = {&eyes->patch_matrix},
        .biases = {is_llava ? NULL : take_any_bias(self, VISION_PATCHES, config->width)},
        .ending = PROJECT_ADD,
    };
    plan_add_project(&self->builder, project);
    if (is_llava)
        add_norm(self, VISION_FIRST_NORM, self->residual);
}

void vision_tower_build(const model_settings *source, vision_model *eyes) {
    tower self = {.source = source, .config = &eyes->config, .builder.built.is_encoder = true};
    int width = eyes->config.width;
    order_rows(&self, eyes);
    add_embedding(&self, eyes);

    // Early converters gave each of the two matrices the other's name.
    const tensor *named_up = vision_weight_find(source, (vision_weight){VISION_UP});
    bool swapped = named_up && tensor_columns(named_up) != width;
    self.up = swapped ? VISION_DOWN : VISION_UP;
    self.down = swapped ? VISION_UP : VISION_DOWN;
    self.normed = plan_add_buffer(&self.builder, width);
    self.qkv = plan_add_buffer(&self.builder, 3 * width);
    self.hidden = add_result_buffer(&self, self.up, self.normed);
    for (; self.layer < eyes->config.layers && settings_ok(source); self.layer++)
        add_layer(&self);
    plan_buffer last = add_projector(&self);

    vision_weight newline = {VISION_NEWLINE_ROW};
    int made = width_of(&self, last);
    if (eyes->config.unpads && vision_weight_find(source, newline))
        eyes->newline = copy_matrix(&self, vision_weight_take(source, newline, made, 1), made, made,
                                    &(tensor){0});
    plan_builder_finish(&self.builder, last, &eyes->tower, source->error);
}
