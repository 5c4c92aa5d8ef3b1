// The sampling settings that a model's publisher recommends.
#pragma once

#include "store/store.h"

enum { MAX_BANNED_TOKENS = 256 };

#define BANNED_TOKENS_KEY "tokenizer.ggml.suppress_tokens"

// One that they left out is negative.
typedef struct sampling_defaults {
    float temperature;
    int32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
    int32_t banned[MAX_BANNED_TOKENS]; // never to be generated
    int32_t banned_count;
} sampling_defaults;

// From general.sampling.* or generation_config.json. A value that makes no sense is left out.
bool sampling_defaults_read(store *files, int32_t vocabulary_size, sampling_defaults *out,
                            brisk_error *error);
