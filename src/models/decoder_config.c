// The limits keep every product of sizes inside an int.
#include "models/decoder_config.h"

static const setting WINDOW = {"attention.sliding_window", "sliding_window"};
static const setting WINDOW_PATTERN = {"attention.sliding_window_pattern", "layer_types"};
static const setting KV_HEADS = {"attention.head_count_kv", "num_key_value_heads"};
static const setting TIES = {.json = "tie_word_embeddings"};
static const setting FFN_WIDTH = {"feed_forward_length", "intermediate_size"};

int decoder_config_size(const model_settings *source, setting name, int most, int fallback) {
    return settings_int(source, name, 1, most, fallback);
}

static int read_required(const model_settings *source, const char *gguf, const char *json,
                         int most) {
    return settings_int(source, (setting){gguf, json}, 1, most, SETTING_REQUIRED);
}

static int read_layer_size(const model_settings *source, config_habits habits, setting name,
                           int layer, int most, int fallback) {
    return habits.varies_layers ? (int)settings_number_at(source, name, layer, 1, most, fallback)
                                : decoder_config_size(source, name, most, fallback);
}

// ---- Kinds of layer ----

static bool has_type(const model_settings *source, json_object *types, int layer,
                     const char *wanted) {
    bool is_list = json_object_is_type(types, json_type_array);
    const char *type =
        is_list ? json_object_get_string(json_object_array_get_idx(types, layer)) : NULL;
    if (type && strcmp(type, wanted) == 0)
        return true;
    if (!type || strcmp(type, "full_attention") != 0)
        settings_fail(
            source, "\"layer_types\" in config.json must list full_attention or %s for each layer",
            wanted);
    return false;
}

void decoder_config_flag_layers(const model_settings *source, setting name, const char *type,
                                int period, int layers, bool *flags) {
    const meta_value *list = settings_meta(source, name.gguf);
    json_object *types = settings_json(source, name.json);
    if (list && !list->is_array)
        period = settings_int(source, name, 0, MAX_LAYERS, period);
    for (int layer = 0; layer < layers; layer++) {
        int64_t flag = period == 0 || (layer + 1) % period;
        if (list && list->is_array && !meta_int_at(list, layer, &flag))
            settings_fail(source, "%s must hold a flag for each layer", list->key);
        flags[layer] = types ? has_type(source, types, layer, type) : flag != 0;
    }
}

void decoder_config_slide(const model_settings *source, int first_layer, int usual_window,
                          decoder_config *out) {
    if (settings_are_gguf(source))
        return;
    // transformers takes null for no window, and supplies its own when the key is left out.
    int absent = json_object_object_get_ex(source->json, WINDOW.json, NULL) ? 0 : usual_window;
    out->window = settings_int(source, WINDOW, 0, MAX_CONTEXT_TOKENS, absent);
    decoder_config_flag_layers(source, WINDOW_PATTERN, "sliding_attention", 0, out->layers,
                               out->slides);
    if (!settings_json(source, WINDOW_PATTERN.json))
        memset(out->slides, false, (size_t)MIN(first_layer, out->layers));
}

static void read_windows(const model_settings *source, int period, decoder_config *out) {
    if (period == 0 && !settings_are_gguf(source))
        return;
    out->window = settings_int(source, WINDOW, 0, MAX_CONTEXT_TOKENS, 0);
    period =
        settings_int(source, (setting){.json = "sliding_window_pattern"}, 1, MAX_LAYERS, period);
    if (out->window > 0)
        decoder_config_flag_layers(source, WINDOW_PATTERN, "sliding_attention", period, out->layers,
                                   out->slides);
}

// ---- Sizes ----

static int first_layer_that(const decoder_config *config, bool slides) {
    const bool *found = memchr(config->slides, slides, (size_t)config->layers);
    return found ? (int)(found - config->slides) : 0;
}

static void read_heads(const model_settings *source, config_habits habits, decoder_config *out) {
    head_config *global = &out->global;
    out->heads = read_required(source, "attention.head_count", "num_attention_heads", MAX_HEADS);
    global->kv_heads = read_layer_size(source, habits, KV_HEADS, first_layer_that(out, false),
                                       MAX_HEADS, out->heads);
    out->local.kv_heads = read_layer_size(source, habits, KV_HEADS, first_layer_that(out, true),
                                          MAX_HEADS, out->heads);
    global->size = decoder_config_size(source, (setting){"attention.key_length", "head_dim"},
                                       MAX_HEAD_SIZE, out->width / out->heads);
    int value_size = decoder_config_size(source, (setting){.gguf = "attention.value_length"},
                                         MAX_HEAD_SIZE, global->size);
    if (global->size < 2 || global->size > MAX_HEAD_SIZE)
        settings_fail(source, "heads of size %d are not supported; sizes from 2 to %d are",
                      global->size, MAX_HEAD_SIZE);
    if (value_size != global->size)
        settings_fail(source, "key and value heads of different sizes are not supported");
}

// The table's own height is used because vocab_size is optional in GGUF.
static void read_vocabulary(const model_settings *source, decoder_config *out) {
    const tensor *table = weight_find(source->files, (weight_id){WEIGHT_EMBEDDING});
    int64_t rows = table ? tensor_row_count(table) : 1;
    out->vocabulary_size = (int)MIN(MAX(rows, 1), MAX_VOCABULARY);
    bool has_output = weight_find(source->files, (weight_id){WEIGHT_OUTPUT});
    out->tied_output = settings_flag(source, TIES, !has_output);
    if (!source->outer)
        return;
    // A vision model has the flag twice, and either may be a default that nothing obeys.
    model_settings outer = *source;
    outer.json = source->outer;
    out->tied_output = !has_output || (out->tied_output && settings_flag(&outer, TIES, true));
}

static void read_curve(const model_settings *source, activation usual, decoder_config *out) {
    bool is_gelu = usual == ACTIVATION_GELU_TANH;
    const char *wanted = is_gelu ? "gelu_pytorch_tanh" : "silu";
    const char *curve = settings_text(
        source, (setting){.json = is_gelu ? "hidden_activation" : "hidden_act"}, wanted);
    if (strcmp(curve, wanted) != 0 && (is_gelu || strcmp(curve, "swish") != 0))
        settings_fail(source, "the activation \"%.40s\" is not supported; %s is", curve, wanted);
    out->curve = usual ? usual : ACTIVATION_SILU;
}

void decoder_config_read(weight_reader from, config_habits habits, decoder_config *out) {
    const model_settings *source = from.source;
    out->layers = read_required(source, "block_count", "num_hidden_layers", MAX_LAYERS);
    out->layers -=
        settings_int(source, (setting){.gguf = "nextn_predict_layers"}, 0, out->layers - 1, 0);
    out->width = read_required(source, "embedding_length", "hidden_size", MAX_WIDTH);
    out->context =
        read_required(source, "context_length", "max_position_embeddings", MAX_CONTEXT_TOKENS);
    out->norm_epsilon = (float)settings_number(
        source, (setting){"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, 0, 1, 1e-6);
    out->needs_qkv_bias = settings_flag(source, (setting){.json = "attention_bias"}, false);
    out->ffn_norm = WEIGHT_FFN_NORM;
    // A model that has only experts may leave it out.
    bool has_ffn = weight_find(source->files, (weight_id){WEIGHT_UP}) ||
                   weight_find(source->files, (weight_id){WEIGHT_GATE_UP});
    for (int layer = 0; layer < out->layers; layer++)
        out->ffn_widths[layer] =
            has_ffn ? read_layer_size(source, habits, FFN_WIDTH, layer, MAX_WIDTH, SETTING_REQUIRED)
                    : MAX(settings_int(source, FFN_WIDTH, 0, MAX_WIDTH, 1), 1);
    read_curve(source, habits.curve, out);
    read_windows(source, habits.window_period, out);
    read_heads(source, habits, out);
    read_vocabulary(source, out);
}

void decoder_config_read_experts(const model_settings *source, decoder_config *out) {
    experts_config *experts = &out->experts;
    int count = decoder_config_size(source, (setting){.json = "num_experts"}, MAX_EXPERTS, 0);
    experts->count = decoder_config_size(source, (setting){"expert_count", "num_local_experts"},
                                         MAX_EXPERTS, count ? count : SETTING_REQUIRED);
    int most = MIN(experts->count, MAX_CHOSEN_EXPERTS);
    int chosen = decoder_config_size(source, (setting){.json = "top_k_experts"}, most, 0);
    experts->chosen =
        decoder_config_size(source, (setting){"expert_used_count", "num_experts_per_tok"}, most,
                            chosen ? chosen : SETTING_REQUIRED);
    experts->ffn_width = decoder_config_size(
        source, (setting){"expert_feed_forward_length", "moe_intermediate_size"}, MAX_WIDTH,
        out->ffn_widths[0]);
    if (experts->ffn_width % EXPERT_ROW_MULTIPLE || out->width % EXPERT_ROW_MULTIPLE)
        settings_fail(source, "experts of %d x %d are not supported; both must be multiples of %d",
                      experts->ffn_width, out->width, EXPERT_ROW_MULTIPLE);
}
