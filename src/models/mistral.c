// Mistral: Llama with a sliding window. Its GGUF files call themselves llama.
#include "models/family.h"

static void configure(const model_settings *source, decoder_config *config) {
    decoder_config_slide(source, 0, config);
}

const model_family mistral_family = {
    .name = "mistral",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
    .defaults = "{\"hidden_size\": 4096, \"intermediate_size\": 14336, \"num_hidden_layers\": 32,"
                "\"num_attention_heads\": 32, \"num_key_value_heads\": 8,"
                "\"max_position_embeddings\": 131072}",
    .configure = configure,
};
