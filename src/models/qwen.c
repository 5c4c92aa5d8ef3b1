// Qwen2 and 2.5, with biases on queries, keys and values, and Qwen3, with norms on query and key
// heads instead. Both may give their upper layers a window.
#include "models/family.h"

static void configure_windows(const model_settings *source, decoder_config *config) {
    if (!settings_flag(source, (setting){.json = "use_sliding_window"}, false))
        return;
    int first = settings_int(source, (setting){.json = "max_window_layers"}, 0, INT32_MAX, 28);
    decoder_config_slide(source, first, config);
}

static void configure_qwen2(const model_settings *source, decoder_config *config) {
    config->needs_qkv_bias = true;
    configure_windows(source, config);
}

static void configure_qwen3(const model_settings *source, decoder_config *config) {
    config->has_head_norms = true;
    configure_windows(source, config);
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
