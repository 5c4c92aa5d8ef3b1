// The request fields that the dialects share: lengths, sampling, structure, sliding and caching.
#pragma once

#include "server/biases.h"
#include "server/response_format.h"

enum { MAX_STOP_STRINGS = 64, MAX_TOP_LOGPROBS = 20 };

// A request and the arrays that it points to. Its strings point into the JSON.
typedef struct sampling {
    brisk_request request;
    const char *stop[MAX_STOP_STRINGS];
    bias_list biases;
    response_format format;
    buffer schema_text;
} sampling;

// Starts from the model's defaults, and leaves the prompt unset. Free out even after a failure.
bool sampling_read(const field *body, const brisk_engine *engine, sampling *out);
// A string or an array of them.
bool sampling_add_stops(field stop, sampling *out);
void sampling_free(sampling *chosen);
