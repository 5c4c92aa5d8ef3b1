// The shared transformer's plan.
#include "models/decoder.h"

#include <math.h>

#include "plan/builder.h"

typedef struct decoder {
    const model_settings *source;
    const decoder_config *config;
    weight_list *weights;
    plan_builder builder;
    rope rotation;
    int layer;            // being added
    plan_buffer residual; // [width]
    plan_buffer qkv;      // [(heads + 2 * kv_heads) * head_size]
    plan_buffer attended; // [heads * head_size]
    plan_buffer hidden;   // [ffn_width]
} decoder;

static const tensor *take(decoder *self, weight_role role, int columns, int rows) {
    weight_id id = {.role = role, .layer = self->layer};
    return weights_take(self->weights, self->source, id, columns, rows);
}

static rms_norm take_norm(decoder *self, weight_role role, int width) {
    return (rms_norm){take(self, role, width, 1), self->config->norm_epsilon};
}

// Gives the projection its next matrix, with that matrix's bias.
static void take_matrix(decoder *self, project_op *project, weight_role role, int rows) {
    int slot = project->matrix_count++;
    project->matrices[slot] =
        take(self, role, self->builder.built.buffer_widths[project->input], rows);
    weight_id bias = {.role = role, .layer = self->layer, .bias = true};
    bool needed = self->config->needs_qkv_bias && project->output == self->qkv;
    if (needed || weight_find(self->source, bias))
        project->biases[slot] = weights_take(self->weights, self->source, bias, rows, 1);
}

static void add_to_residual(decoder *self, plan_buffer input, weight_role role) {
    project_op project = {.input = input, .output = self->residual, .ending = PROJECT_ADD};
    take_matrix(self, &project, role, self->config->width);
    plan_add_project(&self->builder, project);
}

static void add_attention(decoder *self) {
    const decoder_config *config = self->config;
    project_op project = {.input = self->residual, .output = self->qkv, .ending = PROJECT_STORE};
    project.norm = take_norm(self, WEIGHT_ATTENTION_NORM, config->width);
    take_matrix(self, &project, WEIGHT_QUERY, config->heads * config->head_size);
    take_matrix(self, &project, WEIGHT_KEY, config->kv_heads * config->head_size);
    take_matrix(self, &project, WEIGHT_VALUE, config->kv_heads * config->head_size);
    plan_add_project(&self->builder, project);

    attend_op attend = {
        .input = self->qkv,
        .output = self->attended,
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .head_size = config->head_size,
        .rotation = self->rotation,
        .scale = (float)(1 / sqrt(config->head_size)),
        .window = config->slides[self->layer] ? config->window : 0,
    };
    if (config->has_head_norms) {
        attend.query_norm = take_norm(self, WEIGHT_QUERY_NORM, config->head_size);
        attend.key_norm = take_norm(self, WEIGHT_KEY_NORM, config->head_size);
    }
    plan_add_attend(&self->builder, attend);

    // With the last keys and values stored, rows that want no logits have nothing left to give.
    if (self->layer == config->layers - 1)
        plan_add_keep_outputs(&self->builder,
                              (keep_outputs_op){2, {self->residual, self->attended}});
    add_to_residual(self, self->attended, WEIGHT_ATTENTION_OUTPUT);
}

static void add_feed_forward(decoder *self) {
    project_op gated = {.input = self->residual,
                        .output = self->hidden,
                        .ending = PROJECT_GATE,
                        .curve = ACTIVATION_SILU};
    gated.norm = take_norm(self, WEIGHT_FFN_NORM, self->config->width);
    take_matrix(self, &gated, WEIGHT_GATE, self->config->ffn_width);
    take_matrix(self, &gated, WEIGHT_UP, self->config->ffn_width);
    plan_add_project(&self->builder, gated);
    add_to_residual(self, self->hidden, WEIGHT_DOWN);
}

static void add_output(decoder *self, const tensor *embedding, plan_buffer logits) {
    project_op project = {.input = self->residual, .output = logits, .ending = PROJECT_STORE};
    project.norm = take_norm(self, WEIGHT_OUTPUT_NORM, self->config->width);
    if (self->config->tied_output)
        project.matrices[0] = embedding;
    else
        take_matrix(self, &project, WEIGHT_OUTPUT, self->config->vocabulary_size);
    plan_add_project(&self->builder, project);
}

static rope add_rotation(plan_builder *builder, const decoder_config *config) {
    double frequencies[MAX_HEAD_SIZE / 2];
    rope_config_frequencies(&config->rotation, frequencies);
    return plan_add_rotation(builder, (rope){config->layout, config->rotation.dims, frequencies,
                                             config->rotation.magnitude});
}

void decoder_build(const model_settings *source, const decoder_config *config, weight_list *weights,
                   plan *out) {
    decoder self = {.source = source, .config = config, .weights = weights};
    plan_builder *builder = &self.builder;
    self.rotation = add_rotation(builder, config);
    self.residual = plan_add_buffer(builder, config->width);
    self.qkv = plan_add_buffer(builder, (config->heads + 2 * config->kv_heads) * config->head_size);
    self.attended = plan_add_buffer(builder, config->heads * config->head_size);
    self.hidden = plan_add_buffer(builder, config->ffn_width);
    plan_buffer logits = plan_add_buffer(builder, config->vocabulary_size);

    const tensor *embedding = take(&self, WEIGHT_EMBEDDING, config->width, config->vocabulary_size);
    plan_add_embed(builder, (embed_op){.table = embedding, .output = self.residual});
    for (; self.layer < config->layers && settings_ok(source); self.layer++) {
        builder->layer = self.layer;
        add_attention(&self);
        add_feed_forward(&self);
    }
    add_output(&self, embedding, logits);
    plan_builder_finish(builder, logits, out, source->error);
}
