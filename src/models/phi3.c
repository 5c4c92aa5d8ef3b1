// Phi-3, 3.5 and 4: Llama with fused matrices, and often with LongRoPE or a window.
#include "models/family.h"

static void configure(const model_settings *source, decoder_config *config) {
    decoder_config_slide(source, 0, 0, config);
}

const model_family phi3_family = {
    .name = "phi3",
    .architecture = "phi3",
    .layout = ROPE_HALVES,
    .defaults = "{\"rms_norm_eps\": 1e-5, \"original_max_position_embeddings\": 4096}",
    .configure = configure,
};
