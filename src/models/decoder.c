#include "models/decoder.h"

// ---- Weights ----

weight_id decoder_id(const decoder *self, weight_role role) {
    return (weight_id){role, self->builder.layer};
}

bool decoder_has(const decoder *self, weight_role role) {
    return weight_find(self->from.source->files, decoder_id(self, role)) != NULL;
}

const tensor *decoder_take(decoder *self, weight_role role, int columns, int rows) {
    return weights_take(self->from, decoder_id(self, role), (weight_shape){columns, rows});
}

rms_norm decoder_take_norm(decoder *self, weight_role role, int width) {
    rms_norm norm = {.epsilon = self->config->norm_epsilon};
    float offset = settings_are_gguf(self->from.source) ? 0 : self->config->norm_offset;
    if (offset == 0) {
        norm.weight = decoder_take(self, role, width, 1);
        return norm;
    }
    float *values = weights_take_floats(self->from, decoder_id(self, role),
                                        (weight_shape){width, 1}, &norm.weight);
    for (int i = 0; values && i < width; i++)
        values[i] += offset;
    return norm;
}

static const tensor *take_bias(decoder *self, weight_role role, weight_shape shape) {
    weight_id id = {role, self->builder.layer, WEIGHT_BIAS};
    bool needed =
        self->config->needs_qkv_bias && role >= WEIGHT_QUERY && role <= WEIGHT_QUERY_KEY_VALUE;
    if (!needed && !weight_find(self->from.source->files, id))
        return NULL;
    return weights_take(self->from, id,
                        (weight_shape){shape.rows, 1, .column_order = shape.row_order});
}

void decoder_take_matrix(decoder *self, project_op *project, weight_role role, weight_shape shape) {
    int slot = project->matrix_count++;
    project->matrices[slot] = weights_take(self->from, decoder_id(self, role), shape);
    project->biases[slot] = take_bias(self, role, shape);
}

static const tensor *part_of_bias(decoder *self, const tensor *whole, row_choice rows) {
    float *values =
        weights_allocate(self->from, sizeof *values * (tensor_columns(whole) + rows.count));
    tensor *part = weights_allocate(self->from, sizeof *part);
    if (!part)
        return NULL;
    tensor_decode_row(whole, 0, values + rows.count);
    for (int i = 0; i < rows.count; i++)
        values[i] = values[rows.count + chosen_row(rows, i)];
    *part = (tensor){
        whole->name, QUANT_F32, QUANT_F32, 1, {rows.count, 1, 1, 1}, (const uint8_t *)values};
    return part;
}

void decoder_take_parts(decoder *self, project_op *project, weight_role role, weight_shape shape,
                        const matrix_part *parts, int part_count) {
    const tensor *whole = weights_take(self->from, decoder_id(self, role), shape);
    const tensor *bias = take_bias(self, role, shape);
    for (const matrix_part *part = parts; part < parts + part_count; part++) {
        int slot = project->matrix_count++;
        project->matrices[slot] = weights_take_part(self->from, decoder_id(self, part->role), whole,
                                                    part->rows, part->order);
        project->biases[slot] = bias ? part_of_bias(self, bias, part->rows) : NULL;
    }
}

// ---- Ops ----

void decoder_project(decoder *self, project_op project) {
    if (!settings_ok(self->from.source))
        return;
    int64_t width = 0;
    for (int m = project.ending == PROJECT_GATE; m < PROJECT_MAX_MATRICES && project.matrices[m];
         m++)
        width += tensor_row_count(project.matrices[m]);
    plan_widen_buffer(&self->builder, project.output, (int)width);
    plan_add_project(&self->builder, project);
}

void decoder_project_to(decoder *self, plan_buffer input, weight_role role, weight_shape shape,
                        plan_buffer output) {
    project_op project = {input, output,
                          .ending = output == self->residual ? PROJECT_ADD : PROJECT_STORE};
    decoder_take_matrix(self, &project, role, shape);
    decoder_project(self, project);
}

void decoder_end_storing(decoder *self) {
    const decoder_config *config = self->config;
    if (self->builder.layer != config->layers - 1 - config->borrowing_layers)
        return;
    keep_outputs_op keep = {2, {self->residual, self->mixed}};
    if (config->gates_attention)
        keep.buffers[keep.buffer_count++] = self->heads;
    if (config->layer_input_width)
        keep.buffers[keep.buffer_count++] = self->layer_inputs;
    plan_add_keep_outputs(&self->builder, keep);
}

void decoder_add_dense_ffn(decoder *self, plan_buffer output) {
    const decoder_config *config = self->config;
    int width = config->width, inner = config->ffn_widths[self->builder.layer];
    project_op gated = {self->residual, self->hidden,
                        decoder_take_norm(self, config->ffn_norm, width), .ending = PROJECT_GATE,
                        .curve = config->curve};
    if (!decoder_has(self, WEIGHT_GATE) && decoder_has(self, WEIGHT_GATE_UP)) {
        matrix_part halves[] = {{.rows = {0, inner}}, {.rows = {inner, inner}}};
        decoder_take_parts(self, &gated, WEIGHT_GATE_UP, (weight_shape){width, 2 * inner}, halves,
                           2);
    } else {
        decoder_take_matrix(self, &gated, WEIGHT_GATE, (weight_shape){width, inner});
        decoder_take_matrix(self, &gated, WEIGHT_UP, (weight_shape){width, inner});
    }
    decoder_project(self, gated);
    decoder_project_to(self, self->hidden, WEIGHT_DOWN, (weight_shape){inner, width}, output);
}

// A mixture of experts may have some dense layers.
void decoder_add_ffn(decoder *self) {
    if (self->config->experts.count > 0 && !decoder_has(self, WEIGHT_UP))
        decoder_add_experts(self);
    else
        decoder_add_dense_ffn(self, self->residual);
}

// ---- The whole ----

static void add_buffers(decoder *self) {
    const decoder_config *config = self->config;
    plan_builder *builder = &self->builder;
    self->residual = plan_add_buffer(builder, config->width);
    self->heads = plan_add_buffer(builder, 0);
    self->mixed = plan_add_buffer(builder, 0);
    self->hidden = plan_add_buffer(builder, 0);
    if (config->experts.count > 0)
        self->scores = plan_add_buffer(builder, 0);
    if (config->image_layers > 0)
        builder->built.more_inputs = plan_add_buffer(builder, config->image_layers * config->width);
}

static void add_rotations(decoder *self) {
    const decoder_config *config = self->config;
    rope_table table;
    self->rotations[0] = self->rotations[1] = plan_add_rotation(
        &self->builder, rope_config_rotation(&config->global.rotation, config->layout, &table));
    if (config->local.size > 0)
        self->rotations[1] = plan_add_rotation(
            &self->builder, rope_config_rotation(&config->local.rotation, config->layout, &table));
}

static void add_usual_layer(decoder *self) {
    decoder_add_attention(self, self->residual);
    decoder_add_ffn(self);
}

static void add_more_of_images(decoder *self) {
    int width = self->config->width;
    row_slice more = {self->builder.built.more_inputs, self->builder.layer * width};
    plan_add_combine(&self->builder,
                     (combine_op){COMBINE_ADD, more, {self->residual}, width, .inputs_only = true});
}

static plan_buffer add_output(decoder *self, const tensor *embedding) {
    const decoder_config *config = self->config;
    int size = config->embeds ? config->width : config->vocabulary_size;
    plan_buffer logits = plan_add_buffer(&self->builder, size);
    project_op project = {self->residual, logits,
                          decoder_take_norm(self, WEIGHT_OUTPUT_NORM, config->width)};
    if (config->embeds) {
        weights_skip(self->from, decoder_id(self, WEIGHT_OUTPUT));
        plan_add_combine(&self->builder, (combine_op){COMBINE_STORE,
                                                      {self->residual},
                                                      {logits},
                                                      size,
                                                      .norm_width = size,
                                                      .norm = project.norm});
        return logits;
    }
    if (config->tied_output)
        project.matrices[0] = embedding;
    else
        decoder_take_matrix(self, &project, WEIGHT_OUTPUT, (weight_shape){config->width, size});
    decoder_project(self, project);
    if (config->logit_cap > 0)
        plan_add_combine(&self->builder, (combine_op){COMBINE_STORE,
                                                      {logits},
                                                      {logits},
                                                      size,
                                                      .curve = ACTIVATION_TANH,
                                                      .input_scale = 1 / config->logit_cap,
                                                      .output_scale = config->logit_cap});
    return logits;
}

void decoder_build(weight_reader from, const decoder_config *config, decoder_hooks hooks,
                   plan *out) {
    decoder self = {.from = from, .config = config, .last_kv_layers = {-1, -1}};
    plan_builder *builder = &self.builder;
    add_buffers(&self);
    add_rotations(&self);
    const tensor *embedding =
        decoder_take(&self, WEIGHT_EMBEDDING, config->width, config->vocabulary_size);
    plan_add_embed(builder, (embed_op){embedding, self.residual, config->embedding_scale});
    if (hooks.start)
        hooks.start(&self);
    for (int layer = 0; layer < config->layers && settings_ok(from.source); layer++) {
        builder->layer = layer;
        (hooks.add_layer ? hooks.add_layer : add_usual_layer)(&self);
        if (layer < config->image_layers)
            add_more_of_images(&self);
    }
    plan_buffer logits = add_output(&self, embedding);
    plan_builder_finish(builder, logits, out, settings_ok(from.source) ? from.source->error : NULL);
}
