// Reading the shared transformer's settings. The limits keep every product of sizes inside an int.
#include "models/decoder.h"

enum { MAX_WIDTH = 1 << 20, MAX_HEADS = 1024 };

static const setting WINDOW = {"attention.sliding_window", "sliding_window"};

static int read_size(const model_settings *source, const char *gguf, const char *json, int most,
                     int fallback) {
    return settings_int(source, (setting){gguf, json}, 1, most, fallback);
}

static void read_heads(const model_settings *source, decoder_config *out) {
    out->heads = read_size(source, "attention.head_count", "num_attention_heads", MAX_HEADS,
                           SETTING_REQUIRED);
    out->kv_heads =
        read_size(source, "attention.head_count_kv", "num_key_value_heads", MAX_HEADS, out->heads);
    out->head_size = read_size(source, "attention.key_length", "head_dim", MAX_HEAD_SIZE,
                               out->width / out->heads);
    int value_size =
        read_size(source, "attention.value_length", NULL, MAX_HEAD_SIZE, out->head_size);
    if (out->heads % out->kv_heads)
        settings_fail(source, "%d query heads cannot share %d key heads evenly", out->heads,
                      out->kv_heads);
    if (out->head_size < 2 || out->head_size > MAX_HEAD_SIZE)
        settings_fail(source, "heads of size %d are not supported; sizes from 2 to %d are",
                      out->head_size, MAX_HEAD_SIZE);
    if (value_size != out->head_size)
        settings_fail(source, "key and value heads of different sizes are not supported");
}

// The table's own height is used because vocab_size is optional in GGUF.
static void read_vocabulary(const model_settings *source, decoder_config *out) {
    const tensor *table = weight_find(source, (weight_id){.role = WEIGHT_EMBEDDING});
    int64_t rows = table ? tensor_row_count(table) : 1;
    out->vocabulary_size = (int)MIN(MAX(rows, 1), MAX_VOCABULARY);
    bool has_output = weight_find(source, (weight_id){.role = WEIGHT_OUTPUT});
    out->tied_output = settings_flag(source, (setting){.json = "tie_word_embeddings"}, !has_output);
}

static void read_gguf_windows(const model_settings *source, decoder_config *out) {
    out->window = settings_int(source, WINDOW, 0, MAX_CONTEXT_TOKENS, 0);
    const meta_value *pattern = settings_meta(source, "attention.sliding_window_pattern");
    for (int layer = 0; layer < out->layers; layer++) {
        int64_t slides = 1;
        if (pattern && !(pattern->is_array && meta_int_at(pattern, layer, &slides)))
            settings_fail(source, "%s must hold a flag for each layer", pattern->key);
        out->slides[layer] = slides != 0;
    }
}

void decoder_config_read(const model_settings *source, weight_list *weights, decoder_config *out) {
    out->layers =
        read_size(source, "block_count", "num_hidden_layers", MAX_LAYERS, SETTING_REQUIRED);
    out->width = read_size(source, "embedding_length", "hidden_size", MAX_WIDTH, SETTING_REQUIRED);
    out->ffn_width =
        read_size(source, "feed_forward_length", "intermediate_size", MAX_WIDTH, SETTING_REQUIRED);
    out->context = read_size(source, "context_length", "max_position_embeddings",
                             MAX_CONTEXT_TOKENS, SETTING_REQUIRED);
    out->norm_epsilon = (float)settings_number(
        source, (setting){"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, 0, 1, 1e-6);
    out->needs_qkv_bias = settings_flag(source, (setting){.json = "attention_bias"}, false);
    const char *curve = settings_text(source, (setting){.json = "hidden_act"}, "silu");
    if (strcmp(curve, "silu") != 0 && strcmp(curve, "swish") != 0)
        settings_fail(source, "the activation \"%.40s\" is not supported; silu is", curve);
    read_heads(source, out);
    read_vocabulary(source, out);
    if (settings_are_gguf(source))
        read_gguf_windows(source, out);
    if (settings_ok(source))
        rope_config_read(source, weights, out->head_size, out->context, &out->rotation);
}

static bool layer_type_slides(const model_settings *source, json_object *types, int layer) {
    bool is_list = json_object_is_type(types, json_type_array);
    const char *type =
        is_list ? json_object_get_string(json_object_array_get_idx(types, layer)) : NULL;
    if (type && strcmp(type, "sliding_attention") == 0)
        return true;
    if (!type || strcmp(type, "full_attention") != 0)
        settings_fail(source, "\"layer_types\" in config.json must list full_attention or "
                              "sliding_attention for each layer");
    return false;
}

void decoder_config_slide(const model_settings *source, int first_layer, decoder_config *out) {
    // transformers takes null for no window, and supplies this one when the key is left out.
    int absent = json_object_object_get_ex(source->json, WINDOW.json, NULL) ? 0 : 4096;
    out->window = settings_int(source, WINDOW, 0, MAX_CONTEXT_TOKENS, absent);
    json_object *types = settings_json(source, "layer_types");
    for (int layer = 0; layer < out->layers; layer++)
        out->slides[layer] = types ? layer_type_slides(source, types, layer) : layer >= first_layer;
}
