// The model families, and choosing the one that a model's files belong to.
#pragma once

#include "models/decoder.h"

typedef struct model_family {
    const char *name;         // config.json's model_type
    const char *architecture; // GGUF's general.architecture
    rope_layout layout;       // of its GGUF files; folders always hold ROPE_HALVES
    // JSON: what transformers supplies where a vision model's "text_config" leaves it out.
    const char *defaults;
    // Amends what decoder_config_read found. May be NULL.
    void (*configure)(const model_settings *source, decoder_config *config);
} model_family;

extern const model_family llama_family;
extern const model_family mistral_family;
extern const model_family qwen2_family;
extern const model_family qwen3_family;

// Points source at the language model's settings. NULL, with the reason, for a model that brisk
// cannot run.
const model_family *family_identify(model_settings *source);
