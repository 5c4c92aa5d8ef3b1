// Llama 2 and 3, SmolLM and SmolLM2: the shared transformer as it stands.
#include "models/family.h"

const model_family llama_family = {
    .name = "llama",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
    .defaults = "{\"hidden_size\": 4096, \"intermediate_size\": 11008, \"num_hidden_layers\": 32,"
                "\"num_attention_heads\": 32, \"max_position_embeddings\": 2048}",
};
