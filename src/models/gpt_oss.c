// gpt-oss: experts with biases and a limit, sinks, and a short window on every other layer.
#include "models/family.h"

static const float USUAL_LIMIT = 7;

static void configure(const model_settings *source, decoder_config *config) {
    config->has_sinks = true;
    config->ffn_norm = WEIGHT_AFTER_ATTENTION_NORM;
    config->curve = ACTIVATION_GELU_QUICK;
    decoder_config_read_experts(source, config);
    config->experts.interleaved = true;
    config->experts.limit = (float)settings_number(
        source, (setting){"expert_gate_limit", "swiglu_limit"}, 1e-3, 1e6, USUAL_LIMIT);
    settings_number(source, (setting){.json = "swiglu_alpha"}, 1.702, 1.702, 0); // the curve's own
}

// The first GGUF files had no key for this.
static void configure_rope(const model_settings *source, decoder_config *config) {
    if (settings_are_gguf(source) && !settings_meta(source, "rope.scaling.yarn_truncate"))
        config->global.rotation.yarn.truncate = false;
}

static void write_keys(key_writer *out, const decoder_config *config) {
    if (config->experts.limit != USUAL_LIMIT)
        keys_put_number(out, "expert_gate_limit", config->experts.limit);
}

const model_family gpt_oss_family = {
    .name = "gpt_oss",
    .architecture = "gpt-oss",
    .layout = ROPE_HALVES,
    .habits = {.window_period = 2},
    .defaults = "{\"head_dim\": 64, \"sliding_window\": 128, \"rope_theta\": 150000,"
                "\"rms_norm_eps\": 1e-5}",
    .configure = configure,
    .configure_rope = configure_rope,
    .write_keys = write_keys,
};
