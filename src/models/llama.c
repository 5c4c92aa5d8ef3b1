// Llama 2 and 3, SmolLM and SmolLM2: the shared transformer as it stands.
#include "models/family.h"

// Mixtral's GGUF files call themselves llama too.
static void configure(const model_settings *source, decoder_config *config) {
    if (settings_int(source, (setting){.gguf = "expert_count"}, 0, INT32_MAX, 0) > 0)
        decoder_config_read_experts(source, config);
}

const model_family llama_family = {
    .name = "llama",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
    .default_sizes =
        "{\"hidden_size\": 4096, \"intermediate_size\": 11008, \"num_hidden_layers\": 32,"
        "\"num_attention_heads\": 32, \"max_position_embeddings\": 2048}",
    .configure = configure,
};
