// A model ready to run: its files, the plan built from them, and its tokenizer.
#pragma once

#include "plan/plan.h"
#include "store/store.h"
#include "text/chat.h"
#include "text/tokenizer.h"

// The publisher's sampling settings. One that they left out is negative.
typedef struct sampling_defaults {
    float temperature;
    int32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
} sampling_defaults;

typedef struct model {
    store *files;
    const char *family; // "llama", "qwen2", ...
    int32_t trained_context_tokens;
    int64_t parameter_count;
    plan forward;
    tokenizer *vocabulary;
    chat_template *chat;
    sampling_defaults sampling;
} model;

// path is what store_open takes. quant names a mix, such as "Q4_K_M", to convert float weights to
// as they are read, or is NULL.
model *model_open(const char *path, const char *quant, brisk_error *error);
void model_close(model *loaded);
