// Qwen2 and 2.5, with biases on queries, keys and values, and Qwen3, with norms on query and key
// heads instead. Both may give their upper layers a window. Qwen3 may have experts, and Qwen3-VL
// turns its heads along three axes and adds more of an image after each of its first layers.
#include "models/family.h"

static void configure_windows(const model_settings *source, decoder_config *config) {
    if (!settings_flag(source, (setting){.json = "use_sliding_window"}, false))
        return;
    int first = settings_int(source, (setting){.json = "max_window_layers"}, 0, INT32_MAX, 28);
    decoder_config_slide(source, config->experts.count ? 0 : first, 4096, config);
}

static void configure_qwen2(const model_settings *source, decoder_config *config) {
    config->needs_qkv_bias = true;
    configure_windows(source, config);
}

static void configure_qwen3(const model_settings *source, decoder_config *config) {
    config->has_head_norms = true;
    configure_windows(source, config);
}

static void configure_moe(const model_settings *source, decoder_config *config) {
    decoder_config_read_experts(source, config);
    config->experts.weighs_all = !settings_flag(
        source, (setting){"expert_weights_norm", "norm_topk_prob"}, settings_are_gguf(source));
    configure_qwen3(source, config);
}

static void configure_vl(const model_settings *source, decoder_config *config) {
    config->has_head_norms = true;
    json_object *tower = json_object_object_get(source->outer, "vision_config");
    json_object *taps = json_object_object_get(tower, "deepstack_visual_indexes");
    int listed =
        json_object_is_type(taps, json_type_array) ? (int)json_object_array_length(taps) : 0;
    config->image_layers =
        settings_int(source, (setting){.gguf = "n_deepstack_layers"}, 0, MAX_LAYERS, listed);
    if (config->image_layers >= config->layers)
        settings_fail(source, "%d deepstack layers are too many for a model of %d",
                      config->image_layers, config->layers);
}

static void configure_vl_moe(const model_settings *source, decoder_config *config) {
    decoder_config_read_experts(source, config);
    configure_vl(source, config);
}

static void configure_vl_rope(const model_settings *source, decoder_config *config) {
    rope_config_read_sections(source, (const int[]){24, 20, 20}, &config->global.rotation);
}

static void write_vl_keys(key_writer *out, const decoder_config *config) {
    keys_put_size(out, "n_deepstack_layers", config->image_layers);
}

const model_family qwen2_family = {
    .name = "qwen2",
    .architecture = "qwen2",
    .layout = ROPE_HALVES,
    .configure = configure_qwen2,
};

const model_family qwen3_family = {
    .name = "qwen3",
    .architecture = "qwen3",
    .layout = ROPE_HALVES,
    .configure = configure_qwen3,
};

const model_family qwen3_moe_family = {
    .name = "qwen3_moe",
    .architecture = "qwen3moe",
    .layout = ROPE_HALVES,
    .configure = configure_moe,
};

const model_family qwen3_vl_family = {
    .name = "qwen3_vl",
    .architecture = "qwen3vl",
    .layout = ROPE_HALVES,
    .defaults = "{\"rope_theta\": 500000, \"head_dim\": 128}",
    .configure = configure_vl,
    .configure_rope = configure_vl_rope,
    .write_keys = write_vl_keys,
};

const model_family qwen3_vl_moe_family = {
    .name = "qwen3_vl_moe",
    .architecture = "qwen3vlmoe",
    .layout = ROPE_HALVES,
    .defaults = "{\"rope_theta\": 500000}",
    .configure = configure_vl_moe,
    .configure_rope = configure_vl_rope,
    .write_keys = write_vl_keys,
};
