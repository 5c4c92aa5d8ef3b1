// The request field logit_bias, in OpenAI's and llama-server's forms.
#pragma once

#include "server/json_read.h"

typedef struct bias_list {
    int32_t *tokens;
    float *values;
    size_t count;
    size_t token_capacity;
    size_t value_capacity;
} bias_list;

// Appends to out, which starts zeroed. Free it even after a failure.
bool biases_read(field biases, const brisk_engine *engine, bias_list *out);
void biases_free(bias_list *list);
