// Qwen3.5, dense or with experts. Most layers have the gated delta rule in place of attention, and
// the others gate attention's output.
#include <math.h>

#include "models/family.h"

// ---- Settings ----

static int read_size(const model_settings *source, const char *gguf, const char *json, int most) {
    return decoder_config_size(source, (setting){gguf, json}, most, SETTING_REQUIRED);
}

static void read_recurrence(const model_settings *source, recur_config *out) {
    out->key_heads = read_size(source, "ssm.group_count", "linear_num_key_heads", MAX_HEADS);
    out->value_heads = read_size(source, "ssm.time_step_rank", "linear_num_value_heads", MAX_HEADS);
    out->key_size = read_size(source, "ssm.state_size", "linear_key_head_dim", RECUR_MAX_SIZE);
    int heads = settings_are_gguf(source) ? out->value_heads : 1;
    out->value_size =
        read_size(source, "ssm.inner_size", "linear_value_head_dim", RECUR_MAX_SIZE * heads) /
        heads;
    settings_int(source, (setting){"ssm.conv_kernel", "linear_conv_kernel_dim"}, RECUR_TAPS,
                 RECUR_TAPS, 0);
    if (out->value_heads % out->key_heads)
        settings_fail(source, "%d value heads cannot share %d key heads evenly", out->value_heads,
                      out->key_heads);
    if (out->value_size == 0 || (out->key_size | out->value_size) % RECUR_SIZE_MULTIPLE)
        settings_fail(
            source,
            "linear attention heads of %d x %d are not supported; both must be multiples of %d",
            out->key_size, out->value_size, RECUR_SIZE_MULTIPLE);
}

static void configure(const model_settings *source, decoder_config *config) {
    config->has_head_norms = config->gates_attention = true;
    config->norm_offset = 1;
    config->ffn_norm = WEIGHT_AFTER_ATTENTION_NORM;
    int period = decoder_config_size(
        source, (setting){"full_attention_interval", "full_attention_interval"}, MAX_LAYERS, 4);
    decoder_config_flag_layers(source, (setting){"attention.recurrent_layers", "layer_types"},
                               "linear_attention", period, config->layers, config->recurs);
    read_recurrence(source, &config->recurrence);
}

static void configure_moe(const model_settings *source, decoder_config *config) {
    configure(source, config);
    decoder_config_read_experts(source, config);
    config->experts.shared_width = read_size(source, "expert_shared_feed_forward_length",
                                             "shared_expert_intermediate_size", MAX_WIDTH);
}

static void configure_rope(const model_settings *source, decoder_config *config) {
    rope_config_read_sections(source, (const int[]){11, 11, 10}, &config->global.rotation);
}

static void write_keys(key_writer *out, const decoder_config *config) {
    const recur_config *recurrence = &config->recurrence;
    keys_put_size(out, "ssm.conv_kernel", RECUR_TAPS);
    keys_put_size(out, "ssm.group_count", recurrence->key_heads);
    keys_put_size(out, "ssm.time_step_rank", recurrence->value_heads);
    keys_put_size(out, "ssm.state_size", recurrence->key_size);
    keys_put_size(out, "ssm.inner_size", recurrence->value_heads * recurrence->value_size);
    keys_put_list(out, "attention.recurrent_layers", META_BOOL, config->recurs, config->layers);
    const bool *first_full = memchr(config->recurs, false, (size_t)config->layers);
    if (first_full) // older readers know only this
        keys_put_size(out, "full_attention_interval", (int)(first_full - config->recurs) + 1);
}

// ---- Layers ----

// A folder has the value heads of one key head together, and GGUF spreads them.
static folder_order head_order(const recur_op *recur, int first, int size) {
    return (folder_order){first, recur->value_heads * size, recur->key_heads,
                          recur->value_heads / recur->key_heads, size};
}

// Some GGUF files join the two.
static void take_pair(decoder *self, project_op *project, const weight_role roles[3],
                      weight_shape first, weight_shape second) {
    if (!decoder_has(self, roles[2])) {
        decoder_take_matrix(self, project, roles[0], first);
        decoder_take_matrix(self, project, roles[1], second);
        return;
    }
    matrix_part parts[] = {{roles[0], {0, first.rows}, first.row_order},
                           {roles[1], {first.rows, second.rows}, second.row_order}};
    decoder_take_parts(self, project, roles[2],
                       (weight_shape){first.columns, first.rows + second.rows}, parts, 2);
}

static void take_decay(decoder *self, recur_op *recur) {
    weight_shape shape = {recur->value_heads, 1, .column_order = head_order(recur, 0, 1)};
    weights_take_floats(self->from, decoder_id(self, WEIGHT_RECUR_DECAY_BIASES), shape,
                        &recur->decay_biases);
    float *rates = weights_take_floats(self->from, decoder_id(self, WEIGHT_RECUR_DECAY_RATES),
                                       shape, &recur->decay_rates);
    for (int head = 0; rates && !settings_are_gguf(self->from.source) && head < shape.columns;
         head++)
        rates[head] = -expf(rates[head]);
}

static void add_recurrence(decoder *self) {
    const recur_config *sizes = &self->config->recurrence;
    recur_op recur = {self->heads,     self->mixed,      0, sizes->key_heads, sizes->value_heads,
                      sizes->key_size, sizes->value_size};
    int width = self->config->width, channels = recur_channels(&recur);
    int values = recur.value_heads * recur.value_size;
    folder_order by_channel = head_order(&recur, channels - values, recur.value_size);
    folder_order by_value = head_order(&recur, 0, recur.value_size);
    weight_shape by_head = {width, recur.value_heads, .row_order = head_order(&recur, 0, 1)};

    project_op project = {self->residual, self->heads,
                          decoder_take_norm(self, WEIGHT_ATTENTION_NORM, width)};
    take_pair(self, &project,
              (const weight_role[]){WEIGHT_RECUR_INPUT, WEIGHT_RECUR_GATE, WEIGHT_RECUR_INPUT_GATE},
              (weight_shape){width, channels, .row_order = by_channel},
              (weight_shape){width, values, .row_order = by_value});
    take_pair(
        self, &project,
        (const weight_role[]){WEIGHT_RECUR_STRENGTH, WEIGHT_RECUR_PACE, WEIGHT_RECUR_STRENGTH_PACE},
        by_head, by_head);
    decoder_project(self, project);

    weights_take_floats(self->from, decoder_id(self, WEIGHT_RECUR_CONVOLUTION),
                        (weight_shape){RECUR_TAPS, channels, .row_order = by_channel},
                        &recur.convolution);
    take_decay(self, &recur);
    // This norm alone has no offset.
    recur.norm = (rms_norm){decoder_take(self, WEIGHT_RECUR_NORM, recur.value_size, 1),
                            self->config->norm_epsilon};
    plan_widen_buffer(&self->builder, self->mixed, values);
    plan_add_recur(&self->builder, recur);
    decoder_end_storing(self);
    decoder_project_to(self, self->mixed, WEIGHT_RECUR_OUTPUT,
                       (weight_shape){values, width, .column_order = by_value}, self->residual);
}

static void add_layer(decoder *self) {
    if (self->config->recurs[self->builder.layer])
        add_recurrence(self);
    else
        decoder_add_attention(self, self->residual);
    decoder_add_ffn(self);
}

static const char DEFAULTS[] = "{\"head_dim\": 256, \"partial_rotary_factor\": 0.25}";

const model_family qwen3_5_family = {
    .name = "qwen3_5",
    .architecture = "qwen35",
    .layout = ROPE_HALVES,
    .defaults = DEFAULTS,
    .configure = configure,
    .configure_rope = configure_rope,
    .hooks = {.add_layer = add_layer},
    .write_keys = write_keys,
};

const model_family qwen3_5_moe_family = {
    .name = "qwen3_5_moe",
    .architecture = "qwen35moe",
    .layout = ROPE_HALVES,
    .defaults = DEFAULTS,
    .configure = configure_moe,
    .configure_rope = configure_rope,
    .hooks = {.add_layer = add_layer},
    .write_keys = write_keys,
};
