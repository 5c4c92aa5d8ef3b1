// Turning a request's prompt into tokens that fit the context, by dropping old ones if it slides.
// The cut depends on the request alone, never on what the cache holds.
#pragma once

#include "engine/prompt_pictures.h"
#include "sched/sequence.h"

typedef struct fitted_prompt {
    token_list tokens;
    int32_t token_limit; // for each choice
    slide_rule slide;
    mark_list marks;
    int32_t dropped_tokens;
    int32_t dropped_messages;
    int32_t after_drop; // the first position from which the tokens are the end of the whole prompt
} fitted_prompt;

// Free out->tokens whatever the result.
bool prompt_fit(const model *loaded, int32_t context, const brisk_request *given,
                const prompt_pictures *pictures, fitted_prompt *out, brisk_error *error);
