// The request field logit_bias, in OpenAI's, llama-server's and llama-cpp-python's forms.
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
bool biases_read(const field *body, const brisk_engine *engine, bias_list *out);
void biases_free(bias_list *list);
