// A layer's attention.
#include <math.h>

#include "models/decoder.h"

typedef struct attention_layer {
    const head_config *heads;
    bool slides;
    bool borrows;
    int query_width;
    int key_width;
} attention_layer;

// A folder holds RoPE's pairs in halves. They are read in GGUF's order, so that a model sums in the
// same order in both formats.
static weight_shape rotated_shape(const decoder *self, const attention_layer *layer, int rows) {
    weight_shape shape = {self->config->width, rows};
    if (self->config->layout == ROPE_ADJACENT)
        shape.row_order =
            (folder_order){0, layer->heads->size, 2, layer->heads->rotation.dims / 2, 1};
    return shape;
}

// The gates go last, so that the heads stay side by side.
static void move_gates_last(project_op *project) {
    const tensor *gates = project->matrices[1], *bias = project->biases[1];
    for (int m = 1; m < project->matrix_count; m++) {
        bool last = m + 1 == project->matrix_count;
        project->matrices[m] = last ? gates : project->matrices[m + 1];
        project->biases[m] = last ? bias : project->biases[m + 1];
    }
}

static void take_separate(decoder *self, const attention_layer *layer, project_op *project) {
    int width = self->config->width, queries = layer->query_width, size = layer->heads->size;
    matrix_part halves[] = {{.rows = {0, queries, size, 2 * size}},
                            {.rows = {size, queries, size, 2 * size}}};
    if (self->config->gates_attention)
        decoder_take_parts(self, project, WEIGHT_QUERY, (weight_shape){width, 2 * queries}, halves,
                           2);
    else
        decoder_take_matrix(self, project, WEIGHT_QUERY, rotated_shape(self, layer, queries));
    if (layer->borrows)
        return;
    decoder_take_matrix(self, project, WEIGHT_KEY, rotated_shape(self, layer, layer->key_width));
    if (!layer->heads->keys_are_values)
        decoder_take_matrix(self, project, WEIGHT_VALUE, (weight_shape){width, layer->key_width});
}

static void take_fused(decoder *self, const attention_layer *layer, project_op *project) {
    bool gated = self->config->gates_attention;
    int queries = layer->query_width, keys = layer->key_width, size = layer->heads->size;
    int start = queries * (1 + gated), count = 0;
    folder_order order = rotated_shape(self, layer, keys).row_order;
    matrix_part parts[PROJECT_MAX_MATRICES];
    for (int half = 0; gated && half < 2; half++)
        parts[count++] = (matrix_part){.rows = {half * size, queries, size, 2 * size}};
    if (!gated)
        parts[count++] = (matrix_part){WEIGHT_QUERY, {0, queries}, order};
    parts[count++] = (matrix_part){WEIGHT_KEY, {start, keys}, order};
    parts[count++] = (matrix_part){WEIGHT_VALUE, {start + keys, keys}};
    decoder_take_parts(self, project, WEIGHT_QUERY_KEY_VALUE,
                       (weight_shape){self->config->width, start + 2 * keys}, parts,
                       layer->borrows ? count - 2 : count);
}

static void add_heads(decoder *self, const attention_layer *layer) {
    const decoder_config *config = self->config;
    project_op project = {self->residual, self->heads,
                          decoder_take_norm(self, WEIGHT_ATTENTION_NORM, config->width)};
    bool fused = !decoder_has(self, WEIGHT_QUERY) && decoder_has(self, WEIGHT_QUERY_KEY_VALUE);
    (fused ? take_fused : take_separate)(self, layer, &project);
    if (config->gates_attention)
        move_gates_last(&project);
    decoder_project(self, project);
    if (!config->norms_values || layer->borrows)
        return;
    row_slice keys = {self->heads, layer->query_width},
              values = {self->heads, keys.first + layer->key_width};
    plan_widen_buffer(&self->builder, self->heads, values.first + layer->key_width);
    plan_add_combine(&self->builder,
                     (combine_op){COMBINE_STORE, layer->heads->keys_are_values ? keys : values,
                                  values, layer->key_width, .norm_width = layer->heads->size,
                                  .norm.epsilon = config->norm_epsilon});
}

static void add_attend(decoder *self, const attention_layer *layer) {
    const decoder_config *config = self->config;
    int size = layer->heads->size;
    attend_op attend = {
        .input = self->heads,
        .output = self->mixed,
        .kv_layer = self->last_kv_layers[layer->slides],
        .heads = config->heads,
        .kv_heads = layer->heads->kv_heads,
        .head_size = size,
        .rotation = self->rotations[layer->slides],
        .scale = config->score_scale > 0 ? config->score_scale : (float)(1 / sqrt(size)),
        .window = layer->slides ? config->window : 0,
        .sinks = config->has_sinks ? decoder_take(self, WEIGHT_SINKS, config->heads, 1) : NULL,
        .borrows = layer->borrows,
    };
    if (config->has_head_norms)
        attend.query_norm = decoder_take_norm(self, WEIGHT_QUERY_NORM, size);
    if (config->has_head_norms && !layer->borrows)
        attend.key_norm = decoder_take_norm(self, WEIGHT_KEY_NORM, size);
    plan_widen_buffer(&self->builder, self->mixed, layer->query_width);
    self->last_kv_layers[layer->slides] = plan_add_attend(&self->builder, attend);
}

static void check_layer(decoder *self, const attention_layer *layer) {
    const model_settings *source = self->from.source;
    if (self->config->heads % layer->heads->kv_heads)
        settings_fail(source, "%d query heads cannot share %d key heads evenly",
                      self->config->heads, layer->heads->kv_heads);
    if (!layer->borrows)
        return;
    if (self->last_kv_layers[layer->slides] < 0)
        settings_fail(source,
                      "layer %d shares keys and values, but no earlier layer of its kind has any",
                      self->builder.layer);
    static const weight_role UNUSED[] = {WEIGHT_KEY, WEIGHT_VALUE, WEIGHT_KEY_NORM};
    for (size_t i = 0; i < COUNT_OF(UNUSED); i++)
        weights_skip(self->from, decoder_id(self, UNUSED[i]));
}

void decoder_add_attention(decoder *self, plan_buffer output) {
    const decoder_config *config = self->config;
    int index = self->builder.layer;
    const head_config *heads = decoder_heads(config, index);
    attention_layer layer = {heads, config->slides[index],
                             index >= config->layers - config->borrowing_layers,
                             config->heads * heads->size, heads->kv_heads * heads->size};
    check_layer(self, &layer);
    add_heads(self, &layer);
    add_attend(self, &layer);
    decoder_end_storing(self);
    row_slice gates = {self->heads, layer.query_width + 2 * layer.key_width};
    if (config->gates_attention)
        plan_add_combine(&self->builder, (combine_op){COMBINE_MULTIPLY,
                                                      gates,
                                                      {self->mixed},
                                                      layer.query_width,
                                                      .curve = ACTIVATION_SIGMOID});
    decoder_project_to(self, self->mixed, WEIGHT_ATTENTION_OUTPUT,
                       (weight_shape){layer.query_width, config->width}, output);
}
