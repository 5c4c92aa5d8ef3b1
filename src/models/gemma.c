// Gemma 3 and 4. Most layers have a window and a RoPE of their own, and each result is normed
// before it joins the residual. Gemma 4 adds larger heads for the global layers, keys and values
// that later layers borrow, an embedding for each layer, and experts beside the dense FFN.
#include <json-c/linkhash.h>
#include <math.h>

#include "models/family.h"

enum { WINDOW_PERIOD = 6, GEMMA3_27B_LAYERS = 62, USUAL_GLOBAL_SIZE = 512 };

static const setting LAYER_INPUT_WIDTH = {"embedding_length_per_layer_input",
                                          "hidden_size_per_layer_input"};
static const setting BORROWING_LAYERS = {"attention.shared_kv_layers", "num_kv_shared_layers"};
static const setting LOGIT_CAP = {"final_logit_softcapping", "final_logit_softcapping"};

// ---- Settings ----

static void configure_both(const model_settings *source, decoder_config *config) {
    config->has_head_norms = true;
    config->ffn_norm = WEIGHT_BEFORE_FFN_NORM;
    config->embedding_scale = sqrtf((float)config->width);
    config->logit_cap = (float)settings_number(source, LOGIT_CAP, 0, 1e6, 0);
    config->local.size = decoder_config_size(source, (setting){.gguf = "attention.key_length_swa"},
                                             MAX_HEAD_SIZE, config->global.size);
    const char *ways = json_object_get_string(settings_json(source, "use_bidirectional_attention"));
    if (ways && (strcmp(ways, "true") == 0 || strcmp(ways, "all") == 0))
        settings_fail(source, "a Gemma model that attends both ways is not supported");
}

static void configure_gemma3(const model_settings *source, decoder_config *config) {
    configure_both(source, config);
    config->norm_offset = 1;
    // llama.cpp's files leave the scale to be told from the number of layers.
    int usual =
        config->layers == GEMMA3_27B_LAYERS ? config->width / config->heads : config->global.size;
    double size =
        settings_number(source, (setting){.json = "query_pre_attn_scalar"}, 1e-6, 1e6, usual);
    config->score_scale = (float)settings_number(source, (setting){.gguf = "attention.scale"}, 1e-6,
                                                 1e6, 1 / sqrt(size));
}

// transformers has had two ways to state these.
static void read_global_heads(const model_settings *source, decoder_config *config) {
    head_config *global = &config->global;
    global->keys_are_values = settings_flag(source, (setting){.json = "attention_k_eq_v"}, false);
    global->size = decoder_config_size(source, (setting){.json = "global_head_dim"}, MAX_HEAD_SIZE,
                                       USUAL_GLOBAL_SIZE);
    if (global->keys_are_values)
        global->kv_heads = decoder_config_size(
            source, (setting){.json = "num_global_key_value_heads"}, MAX_HEADS, global->kv_heads);
    json_object *layers = settings_json(source, "per_layer_config");
    if (!json_object_is_type(layers, json_type_object))
        return;
    global->size = config->local.size;
    json_object_iter entry;
    json_object_object_foreachC(layers, entry) {
        model_settings layer = *source;
        layer.json = entry.val;
        global->size =
            decoder_config_size(&layer, (setting){.json = "head_dim"}, MAX_HEAD_SIZE, global->size);
        global->kv_heads = decoder_config_size(&layer, (setting){.json = "num_key_value_heads"},
                                               MAX_HEADS, global->kv_heads);
    }
}

static bool lacks_values(const model_settings *source, const decoder_config *config) {
    const bool *first = memchr(config->slides, false, (size_t)config->layers);
    int layer = first ? (int)(first - config->slides) : 0;
    return weight_find(source->files, (weight_id){WEIGHT_KEY, layer}) &&
           !weight_find(source->files, (weight_id){WEIGHT_VALUE, layer});
}

static void configure_gemma4(const model_settings *source, decoder_config *config) {
    configure_both(source, config);
    config->norms_values = true;
    config->score_scale = 1;
    config->layer_input_width =
        settings_int(source, LAYER_INPUT_WIDTH, 0, MAX_WIDTH / MAX_LAYERS, 0);
    config->borrowing_layers = settings_int(source, BORROWING_LAYERS, 0, config->layers - 1, 0);
    if (settings_flag(source, (setting){.json = "enable_moe_block"},
                      weight_find(source->files, (weight_id){WEIGHT_ROUTER})))
        decoder_config_read_experts(source, config);
    if (settings_are_gguf(source)) {
        config->global.keys_are_values = lacks_values(source, config);
        return;
    }
    config->slides[config->layers - 1] = false;
    read_global_heads(source, config);
    if (settings_flag(source, (setting){.json = "use_double_wide_mlp"}, false))
        for (int layer = config->layers - config->borrowing_layers; layer < config->layers; layer++)
            config->ffn_widths[layer] *= 2;
}

static void configure_rope(const model_settings *source, decoder_config *config) {
    model_settings both = settings_section(source, "rope_parameters");
    model_settings local = settings_section(&both, "sliding_attention");
    double base = settings_number(source, (setting){"rope.freq_base_swa", "rope_local_base_freq"},
                                  2, 1e15, 1e4);
    base = settings_number(&local, (setting){.json = "rope_theta"}, 2, 1e15, base);
    config->local.rotation =
        (rope_config){.dims = config->local.size, .base = (float)base, .magnitude = 1, .factor = 1};
    if (config->local.size % 2 ||
        strcmp(settings_text(&local, (setting){.json = "rope_type"}, "default"), "default") != 0)
        settings_fail(source,
                      "the layers with a window must turn whole heads, with no RoPE scaling");
}

static void write_both(key_writer *out, const decoder_config *config) {
    keys_put_number(out, "rope.freq_base_swa", config->local.rotation.base);
    if (config->logit_cap > 0)
        keys_put_number(out, LOGIT_CAP.gguf, config->logit_cap);
}

static void write_gemma3(key_writer *out, const decoder_config *config) {
    write_both(out, config);
    keys_put_number(out, "attention.scale", config->score_scale);
}

static void write_gemma4(key_writer *out, const decoder_config *config) {
    write_both(out, config);
    int32_t kv_heads[MAX_LAYERS];
    for (int layer = 0; layer < config->layers; layer++)
        kv_heads[layer] = decoder_heads(config, layer)->kv_heads;
    keys_put_list(out, "attention.head_count_kv", META_I32, kv_heads, config->layers);
    keys_put_list(out, "feed_forward_length", META_I32, config->ffn_widths, config->layers);
    keys_put_size(out, "attention.key_length_swa", config->local.size);
    keys_put_size(out, "attention.value_length_swa", config->local.size);
    keys_put_size(out, "rope.dimension_count_swa", config->local.size);
    keys_put_size(out, LAYER_INPUT_WIDTH.gguf, config->layer_input_width);
    keys_put_size(out, BORROWING_LAYERS.gguf, config->borrowing_layers);
}

// ---- Layers ----

static combine_op normed(decoder *self, combine_kind kind, plan_buffer input, weight_role role,
                         plan_buffer output) {
    int width = self->config->width;
    return (combine_op){kind,
                        {input},
                        {output},
                        width,
                        .norm_width = width,
                        .norm = decoder_take_norm(self, role, width)};
}

// Each layer's input mixes an embedding of its own with a normed projection of the main one.
static void add_layer_inputs(decoder *self) {
    const decoder_config *config = self->config;
    int each = config->layer_input_width, all = each * config->layers;
    self->layer_inputs = plan_add_buffer(&self->builder, all);
    const tensor *table = decoder_take(self, WEIGHT_LAYER_EMBEDDING, all, config->vocabulary_size);
    plan_add_embed(&self->builder, (embed_op){table, self->layer_inputs, sqrtf((float)each)});
    decoder_project_to(self, self->residual, WEIGHT_LAYER_PROJECTION,
                       (weight_shape){config->width, all}, self->hidden);
    rms_norm norm = decoder_take_norm(self, WEIGHT_LAYER_PROJECTION_NORM, each);
    norm.epsilon *= (float)config->width; // stands for dividing the projection by sqrt(width)
    plan_add_combine(&self->builder, (combine_op){COMBINE_ADD,
                                                  {self->hidden},
                                                  {self->layer_inputs},
                                                  all,
                                                  .norm_width = each,
                                                  .norm = norm,
                                                  .output_scale = (float)M_SQRT1_2});
}

static void start(decoder *self) {
    for (int i = 0; i < 1 + (self->config->experts.count > 0); i++)
        self->spare[i] = plan_add_buffer(&self->builder, self->config->width);
    if (self->config->layer_input_width > 0)
        add_layer_inputs(self);
}

// Leaves the sum of the two normed results in the first spare buffer.
static void add_ffn_and_experts(decoder *self) {
    plan_builder *builder = &self->builder;
    int width = self->config->width, count = self->config->experts.count;
    row_slice scores = {self->scores}, part = {self->spare[1]};
    decoder_add_dense_ffn(self, part.buffer);
    plan_add_combine(builder, normed(self, COMBINE_STORE, part.buffer, WEIGHT_BESIDE_EXPERTS_NORM,
                                     self->spare[0]));
    plan_add_combine(builder,
                     (combine_op){COMBINE_ADD, part, part, width, .input_scale = -1}); // to zero

    project_op router = {self->residual, self->scores,
                         decoder_take_norm(self, WEIGHT_ROUTER_NORM, width)};
    decoder_take_matrix(self, &router, WEIGHT_ROUTER, (weight_shape){width, count});
    decoder_project(self, router);
    plan_add_combine(builder, (combine_op){COMBINE_STORE, scores, scores, count,
                                           .input_scale = 1 / sqrtf((float)width)});

    experts_op experts = decoder_take_experts(self);
    experts.input = self->residual;
    experts.scores = self->scores;
    experts.output = part.buffer;
    experts.norm = decoder_take_norm(self, WEIGHT_BEFORE_EXPERTS_NORM, width);
    experts.scales = decoder_take(self, WEIGHT_EXPERT_SCALES, count, 1);
    plan_add_experts(builder, experts);
    plan_add_combine(
        builder, normed(self, COMBINE_ADD, part.buffer, WEIGHT_AFTER_EXPERTS_NORM, self->spare[0]));
}

static void use_layer_input(decoder *self) {
    int width = self->config->width, each = self->config->layer_input_width;
    project_op gate = {self->residual, self->hidden, .curve = ACTIVATION_GELU_TANH};
    decoder_take_matrix(self, &gate, WEIGHT_LAYER_INPUT_GATE, (weight_shape){width, each});
    decoder_project(self, gate);
    row_slice input = {self->layer_inputs, self->builder.layer * each};
    plan_add_combine(&self->builder, (combine_op){COMBINE_MULTIPLY, input, {self->hidden}, each});
    decoder_project_to(self, self->hidden, WEIGHT_LAYER_INPUT_OUTPUT, (weight_shape){each, width},
                       self->spare[0]);
}

static float layer_scale(decoder *self) {
    float scale = 1;
    const tensor *stored =
        decoder_has(self, WEIGHT_LAYER_SCALE) ? decoder_take(self, WEIGHT_LAYER_SCALE, 1, 1) : NULL;
    if (stored)
        tensor_decode_row(stored, 0, &scale);
    return scale;
}

static void add_layer(decoder *self) {
    plan_builder *builder = &self->builder;
    plan_buffer result = self->spare[0];
    decoder_add_attention(self, result);
    plan_add_combine(
        builder, normed(self, COMBINE_ADD, result, WEIGHT_AFTER_ATTENTION_NORM, self->residual));
    if (self->config->experts.count > 0)
        add_ffn_and_experts(self);
    else
        decoder_add_dense_ffn(self, result);
    combine_op last = normed(self, COMBINE_ADD, result, WEIGHT_AFTER_FFN_NORM, self->residual);
    if (self->config->layer_input_width > 0) {
        plan_add_combine(builder, last);
        use_layer_input(self);
        last = normed(self, COMBINE_ADD, result, WEIGHT_LAYER_INPUT_NORM, self->residual);
    }
    last.output_scale = layer_scale(self);
    plan_add_combine(builder, last);
}

const model_family gemma3_family = {
    .name = "gemma3",
    .architecture = "gemma3",
    .layout = ROPE_HALVES,
    .habits = {WINDOW_PERIOD, .curve = ACTIVATION_GELU_TANH},
    .defaults = "{\"num_attention_heads\": 8, \"num_key_value_heads\": 4, \"head_dim\": 256,"
                "\"query_pre_attn_scalar\": 256, \"sliding_window\": 4096, \"rope_theta\": 1e6,"
                "\"max_position_embeddings\": 131072}",
    .configure = configure_gemma3,
    .configure_rope = configure_rope,
    .hooks = {start, add_layer},
    .write_keys = write_gemma3,
};

#define GEMMA4_DEFAULTS(more)                                                                      \
    "{\"num_attention_heads\": 8, \"num_key_value_heads\": 4, \"head_dim\": 256," more ","         \
    "\"rope_parameters\": {\"rope_theta\": 1e6, \"rope_type\": \"proportional\","                  \
    "\"partial_rotary_factor\": 0.25}}"

const model_family gemma4_family = {
    .name = "gemma4",
    .architecture = "gemma4",
    .layout = ROPE_HALVES,
    .habits = {WINDOW_PERIOD, .varies_layers = true, .curve = ACTIVATION_GELU_TANH},
    .defaults = GEMMA4_DEFAULTS("\"hidden_size_per_layer_input\": 256, \"sliding_window\": 512,"
                                "\"max_position_embeddings\": 131072"),
    .configure = configure_gemma4,
    .configure_rope = configure_rope,
    .hooks = {start, add_layer},
    .write_keys = write_gemma4,
};

// The 12B model, which differs only in how it sees and hears.
const model_family gemma4_unified_family = {
    .name = "gemma4_unified",
    .architecture = "gemma4",
    .layout = ROPE_HALVES,
    .habits = {WINDOW_PERIOD, .varies_layers = true, .curve = ACTIVATION_GELU_TANH},
    .defaults = GEMMA4_DEFAULTS("\"sliding_window\": 1024, \"max_position_embeddings\": 262144"),
    .configure = configure_gemma4,
    .configure_rope = configure_rope,
    .hooks = {start, add_layer},
    .write_keys = write_gemma4,
};
