#include "models/vision/tower.h"

#include <math.h>

#include "store/loading.h"

// A GPU's kernels take only matrices whose rows are a multiple of this.
enum { COLUMNS_STEP = 32 };

// ---- Tensors ----

const tensor *tower_take(const tower *self, vision_role role, int columns, int rows) {
    return vision_weight_take(self->source, (vision_weight){role, self->layer}, columns, rows);
}

static bool has(const tower *self, vision_role role, bool bias) {
    return vision_weight_find(self->source, (vision_weight){role, self->layer, bias});
}

static const tensor *take_bias(const tower *self, vision_role role, int rows) {
    return vision_weight_take(self->source, (vision_weight){role, self->layer, true}, rows, 1);
}

static const tensor *take_any_bias(const tower *self, vision_role role, int rows) {
    return has(self, role, true) ? take_bias(self, role, rows) : NULL;
}

int tower_count_rows(const tower *self, vision_role role, int columns) {
    const tensor *weights = tower_take(self, role, columns, 0);
    return weights ? (int)tensor_row_count(weights) : 1;
}

static void *allocate(const tower *self, size_t size) {
    const model_settings *source = self->source;
    void *memory = settings_ok(source) ? store_allocate(source->files, size, source->error) : NULL;
    return memory ? memset(memory, 0, size) : NULL;
}

const tensor *tower_make_matrix(const tower *self, const tensor *named_after, int columns, int rows,
                                float **values) {
    tensor *made = allocate(self, sizeof *made);
    *values = allocate(self, (size_t)columns * rows * sizeof **values);
    if (!*values)
        return NULL;
    *made = (tensor){named_after->name,     QUANT_F32,         QUANT_F32, 2,
                     {columns, rows, 1, 1}, (uint8_t *)*values};
    return made;
}

const tensor *tower_copy(const tower *self, const tensor *source, float **values) {
    *values = NULL;
    if (!source)
        return NULL;
    int columns = (int)tensor_columns(source), rows = (int)tensor_row_count(source);
    const tensor *made = tower_make_matrix(self, source, columns, rows, values);
    for (int64_t row = 0; made && row < rows; row++)
        tensor_decode_row(source, row, *values + row * columns);
    return made;
}

// Repeats a column until the rows are whole steps. SigLIP's FFN is 4,304 wide.
static const tensor *with_whole_steps(const tower *self, const tensor *source) {
    if (!source || tensor_columns(source) % COLUMNS_STEP == 0)
        return source;
    int columns = (int)tensor_columns(source), padded = ROUND_UP(columns, COLUMNS_STEP);
    struct {
        tensor shown;
        tensor_view view;
        const tensor *source;
        int32_t columns[];
    } *made = allocate(self, sizeof *made + padded * sizeof(int32_t));
    if (!made)
        return NULL;
    for (int i = 0; i < columns; i++)
        made->columns[i] = i;
    made->source = source;
    made->view = (tensor_view){&made->source, 1, .columns = made->columns};
    made->shown = *source;
    made->shown.dims[0] = padded;
    made->shown.view = &made->view;
    return &made->shown;
}

// ---- Ops ----

void tower_add_project(tower *self, tower_matrix shape, project_op project) {
    project.matrices[0] = tower_take(self, shape.role, shape.columns, shape.rows);
    project.biases[0] = take_any_bias(self, shape.role, shape.rows);
    plan_add_project(&self->builder, project);
}

void tower_add_norm(tower *self, vision_role role, plan_buffer input, plan_buffer output) {
    int width = self->builder.built.buffer_widths[input];
    plan_add_layer_norm(&self->builder,
                        (layer_norm_op){input, output, tower_take(self, role, width, 1),
                                        take_bias(self, role, width), self->config->epsilon});
}

// ---- Patches ----

int tower_patch_columns(const vision_config *config) {
    return ROUND_UP(IMAGE_CHANNELS * config->patch_size * config->patch_size, COLUMNS_STEP);
}

// A kernel is [width][channel][frame][y][x]. A still image is the same in every frame, so they add.
static void add_up_kernel(const tower *self, const tensor *kernel, int frames, float *sums) {
    int size = self->config->patch_size;
    if (!kernel || !sums)
        return;
    if (tensor_columns(kernel) != size) {
        settings_fail(self->source, "tensor %s does not suit the patch size", kernel->name);
        return;
    }
    for (int64_t row = 0; row < tensor_row_count(kernel); row++) {
        float line[VISION_MAX_PATCH_SIZE];
        tensor_decode_row(kernel, row, line);
        int64_t plane = row / size / frames;
        float *sum = sums + plane / IMAGE_CHANNELS * tower_patch_columns(self->config) +
                     (plane % IMAGE_CHANNELS * size + row % size) * size;
        for (int x = 0; x < size; x++)
            sum[x] += line[x];
    }
}

static const tensor *make_patch_matrix(const tower *self) {
    const vision_config *config = self->config;
    int area = config->patch_size * config->patch_size, width = config->width;
    bool is_video = config->family == VISION_QWEN;
    bool is_whole = is_video && !settings_are_gguf(self->source);
    // The store folds a fifth dimension into the fourth.
    const tensor *kernel =
        is_whole ? tower_take(self, VISION_PATCHES, area * config->frames, IMAGE_CHANNELS * width)
                 : tower_take(self, VISION_PATCHES, area * IMAGE_CHANNELS, width);
    float *sums;
    const tensor *made = tower_make_matrix(self, kernel, tower_patch_columns(config), width, &sums);
    add_up_kernel(self, kernel, is_whole ? config->frames : 1, sums);
    if (is_video && !is_whole)
        add_up_kernel(self, tower_take(self, VISION_LATER_PATCHES, area * IMAGE_CHANNELS, width), 1,
                      sums);
    return made;
}

void tower_add_patches(tower *self, plan_buffer patches) {
    bool is_biased = self->config->family != VISION_LLAVA;
    project_op project = {
        .input = patches,
        .output = self->residual,
        .matrices = {make_patch_matrix(self)},
        .biases = {is_biased ? take_any_bias(self, VISION_PATCHES, self->config->width) : NULL},
        .ending = PROJECT_ADD,
    };
    plan_add_project(&self->builder, project);
}

// ---- Layers ----

// So that the columns which with_whole_steps adds count for nothing: x - x, for any finite x.
static void clear_hidden_padding(tower *self) {
    row_slice padding = {self->hidden, self->ffn_width};
    int width = ROUND_UP(self->ffn_width, COLUMNS_STEP) - self->ffn_width;
    if (width == 0)
        return;
    plan_add_combine(
        &self->builder,
        (combine_op){COMBINE_STORE, {self->residual}, padding, width, .spreads = true});
    plan_add_combine(&self->builder,
                     (combine_op){COMBINE_ADD, padding, padding, width, .input_scale = -1});
}

void tower_begin_layers(tower *self) {
    int width = self->config->width;
    // Early converters gave each of the two matrices the other's name.
    const tensor *named_up = vision_weight_find(self->source, (vision_weight){VISION_UP});
    bool swapped = named_up && tensor_columns(named_up) != width;
    self->up = swapped ? VISION_DOWN : VISION_UP;
    self->down = swapped ? VISION_UP : VISION_DOWN;
    self->ffn_width = tower_count_rows(self, self->up, width);
    self->normed = plan_add_buffer(&self->builder, width);
    self->qkv = plan_add_buffer(&self->builder, 3 * width);
    self->hidden = plan_add_buffer(&self->builder, ROUND_UP(self->ffn_width, COLUMNS_STEP));
    clear_hidden_padding(self);
}

static void add_queries_keys_and_values(tower *self) {
    int width = self->config->width;
    project_op project = {.input = self->normed, .output = self->qkv};
    if (self->config->family == VISION_QWEN) {
        tower_add_project(self, (tower_matrix){VISION_QUERY_KEY_VALUE, width, 3 * width}, project);
        return;
    }
    for (vision_role role = VISION_QUERY; role <= VISION_VALUE; role++) {
        project.matrices[role - VISION_QUERY] = tower_take(self, role, width, width);
        project.biases[role - VISION_QUERY] = take_any_bias(self, role, width);
    }
    plan_add_project(&self->builder, project);
}

static void add_attention(tower *self) {
    const vision_config *config = self->config;
    int head_size = config->width / config->heads;
    tower_add_norm(self, VISION_ATTENTION_NORM, self->residual, self->normed);
    add_queries_keys_and_values(self);
    plan_add_attend(&self->builder, (attend_op){.input = self->qkv,
                                                .output = self->normed,
                                                .heads = config->heads,
                                                .kv_heads = config->heads,
                                                .head_size = head_size,
                                                .rotation = self->rotation,
                                                .scale = (float)(1 / sqrt(head_size))});
    tower_add_project(
        self, (tower_matrix){VISION_ATTENTION_OUTPUT, config->width, config->width},
        (project_op){.input = self->normed, .output = self->residual, .ending = PROJECT_ADD});
}

static void add_ffn(tower *self) {
    int width = self->config->width;
    tower_add_norm(self, VISION_FFN_NORM, self->residual, self->normed);
    tower_add_project(
        self, (tower_matrix){self->up, width, self->ffn_width},
        (project_op){.input = self->normed, .output = self->hidden, .curve = self->config->curve});
    project_op down = {
        .input = self->hidden,
        .output = self->residual,
        .matrices = {with_whole_steps(self, tower_take(self, self->down, self->ffn_width, width))},
        .biases = {take_any_bias(self, self->down, width)},
        .ending = PROJECT_ADD,
    };
    plan_add_project(&self->builder, down);
}

void tower_add_layer(tower *self) {
    add_attention(self);
    add_ffn(self);
}
