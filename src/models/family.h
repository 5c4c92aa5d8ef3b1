// The model families, and choosing the one that a model's files belong to.
#pragma once

#include "models/decoder.h"
#include "models/key_writer.h"

typedef struct model_family {
    const char *name;         // config.json's model_type, which may also end in "_text"
    const char *architecture; // GGUF's general.architecture
    rope_layout layout;       // of its GGUF files; folders always hold ROPE_HALVES
    config_habits habits;
    // JSON: what transformers supplies where config.json leaves it out. The sizes are supplied only
    // to a vision model's "text_config".
    const char *defaults;
    const char *default_sizes;

    // Any of these may be NULL. The first two amend the settings, before and after RoPE's are read.
    void (*configure)(const model_settings *source, decoder_config *config);
    void (*configure_rope)(const model_settings *source, decoder_config *config);
    decoder_hooks hooks;
    // Writes the GGUF keys that only this family has.
    void (*write_keys)(key_writer *out, const decoder_config *config);
} model_family;

extern const model_family llama_family, mistral_family, mixtral_family, phi3_family;
extern const model_family qwen2_family, qwen3_family, qwen3_moe_family;
extern const model_family qwen3_vl_family, qwen3_vl_moe_family, qwen3_5_family, qwen3_5_moe_family;
extern const model_family gemma3_family, gemma4_family, gemma4_unified_family, gpt_oss_family;

// Points source at the language model's settings. NULL, with the reason, for a model that brisk
// cannot run.
const model_family *family_identify(model_settings *source);
void family_read_config(const model_family *family, weight_reader from, decoder_config *config);
