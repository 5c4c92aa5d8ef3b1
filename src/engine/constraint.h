// Picking a token that a request's grammar allows.
#pragma once

#include "engine/request.h"

typedef struct constrained_pick {
    const request_rules *rules;
    const checked_request *request;
    matcher *place;
    bool drops_space; // from the start of the token's text
    const float *logits;
    float *masked; // room for as many
} constrained_pick;

// error must not be NULL.
bool constraint_pick(const constrained_pick *job, sampler *picker, const sampler_history *history,
                     int32_t *token, brisk_error *error);
// The bytes that a token adds to a reply.
text_view text_of_token(const tokenizer *vocabulary, int32_t token, bool drops_space);
