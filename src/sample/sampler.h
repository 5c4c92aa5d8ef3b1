// Choosing a token from logits. The choice is a pure function of the arguments: a sampler holds
// only scratch memory, so one serves every request of a thread, and allocates nothing.
#pragma once

#include "base/error.h"
#include "plan/batch.h"

enum { SAMPLER_MAX_TOP_LOGPROBS = 20 };

typedef struct sampler sampler;

// In the order in which they apply.
typedef struct sampler_settings {
    const token_bias *biases;
    size_t bias_count;
    float repeat_penalty; // for the last repeat_last_n tokens (-1 for all), the prompt included
    int32_t repeat_last_n;
    float presence_penalty; // these two for the generated tokens
    float frequency_penalty;
    int32_t top_k;
    float top_p;
    float min_p;
    float temperature;
    uint64_t seed;
} sampler_settings;

// The place of one draw: after these tokens of this choice.
typedef struct sampler_history {
    const int32_t *tokens;
    int32_t length;
    int32_t prompt_length;
    int32_t choice;
    int32_t forgotten; // generated tokens that have slid out of them
} sampler_history;

typedef struct token_logprobs {
    float chosen;
    int32_t top_count;
    int32_t top_tokens[SAMPLER_MAX_TOP_LOGPROBS]; // likeliest first
    float top_logprobs[SAMPLER_MAX_TOP_LOGPROBS];
} token_logprobs;

sampler *sampler_new(int32_t vocabulary_size);
// The same, using only these bits of cpu_features. They never change a choice.
sampler *sampler_new_for(int32_t vocabulary_size, unsigned features);
void sampler_free(sampler *self);

// Edits logits while it works, and puts them back.
bool sampler_pick(sampler *self, const sampler_settings *settings, const sampler_history *history,
                  float *logits, int32_t *token, brisk_error *error);
// The same choice, for a backend to make. Its top_k is 0 if the settings need the host.
pick_rule sampler_rule(const sampler_settings *settings, const sampler_history *history);
// The error for logits that are not finite. Returns false.
bool sampler_refuse(brisk_error *error);
// The model's own distribution, from logits that sampler_pick accepted.
void sampler_logprobs(sampler *self, const float *logits, int32_t token, int32_t top_count,
                      token_logprobs *out);
