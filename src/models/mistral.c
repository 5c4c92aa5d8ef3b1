// Mistral, which is Llama with a sliding window, and Mixtral, which has experts too. Their GGUF
// files call themselves llama.
#include "models/family.h"

static void configure(const model_settings *source, decoder_config *config) {
    decoder_config_slide(source, 0, 4096, config);
}

static void configure_mixtral(const model_settings *source, decoder_config *config) {
    decoder_config_slide(source, 0, 0, config);
    decoder_config_read_experts(source, config);
}

const model_family mistral_family = {
    .name = "mistral",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
    .default_sizes =
        "{\"hidden_size\": 4096, \"intermediate_size\": 14336, \"num_hidden_layers\": 32,"
        "\"num_attention_heads\": 32, \"num_key_value_heads\": 8,"
        "\"max_position_embeddings\": 131072}",
    .configure = configure,
};

const model_family mixtral_family = {
    .name = "mixtral",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
    .defaults = "{\"rope_theta\": 1e6, \"rms_norm_eps\": 1e-5}",
    .configure = configure_mixtral,
};
