// Mistral: Llama with a sliding window. Its GGUF files call themselves llama.
#include "models/family.h"

static void configure(const model_settings *source, decoder_config *config) {
    decoder_config_slide(source, 0, config);
}

const model_family mistral_family = {
    .name = "mistral",
    .architecture = "llama",
    .layout = ROPE_ADJACENT,
    .configure = configure,
};
