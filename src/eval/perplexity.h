// How well a model predicts a text, and how far its predictions are from a reference model's.
//
// The text is cut into windows that each start from an empty context, and the second half of each
// is scored. llama.cpp's llama-perplexity does the same, so the figures can be compared.
#pragma once

#include "models/model.h"
#include "plan/backend.h"

typedef struct figure {
    double value;
    double standard_error;
} figure;

typedef struct perplexity_result {
    int32_t windows;
    int64_t scored_tokens;
    figure perplexity;
    // Only with a reference.
    figure reference_perplexity;
    figure divergence; // KL(reference || model), in nats for each token
    figure agreement;  // the share of positions where both rank the same token first
} perplexity_result;

typedef struct perplexity_options {
    int32_t window_tokens;
    int32_t max_windows; // 0 for as many as the text fills
    const backend_class *backend;
    // Its limits are set here. The reference always has an f16 KV cache.
    backend_config config;
    // Called after each window with the result so far. May be NULL.
    void (*progress)(void *user, const perplexity_result *so_far, int32_t total_windows);
    void *progress_user;
} perplexity_options;

// reference may be NULL.
bool perplexity_measure(const model *tested, const model *reference, const char *text,
                        size_t length, const perplexity_options *options, perplexity_result *result,
                        brisk_error *error);
