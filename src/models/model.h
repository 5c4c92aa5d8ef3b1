// A model ready to run: its files, the plan built from them, and its tokenizer.
#pragma once

#include "models/adapters.h"
#include "models/family.h"
#include "models/mix.h"
#include "models/sampling_defaults.h"
#include "models/vision.h"
#include "plan/plan.h"
#include "store/store.h"
#include "text/chat.h"
#include "text/tokenizer.h"

typedef struct model {
    store *files;
    const char *family; // "llama", "qwen2", ...
    int32_t trained_context_tokens;
    int64_t parameter_count;
    plan forward;
    tokenizer *vocabulary;
    chat_template *chat;
    bool has_processor; // in transformers, as a vision model's folder does
    sampling_defaults sampling;
    vision_model *eyes; // or NULL

    // What the plan was built from.
    const model_family *definition;
    decoder_config config;
    weight_list weights;
    const quant_mix *mix; // NULL unless quantising
} model;

// Any may be zero.
typedef struct model_options {
    const char *quant; // a mix, such as "Q4_K_M", to convert float weights to as they are read
    const char *chat_template;      // Jinja text or a format's name, in place of the model's own
    bool sees;                      // opens its vision tower, if it has one
    const char *projector;          // what vision_open takes
    int32_t image_tokens;           // the most for an image of varying size
    int32_t context_tokens;         // that will be used, or 0; some RoPE scalings depend on it
    bool embeds;                    // the plan gives final normed states in place of logits
    const adapter_source *adapters; // numbered from 1
    int adapter_count;
} model_options;

// path is what store_open takes.
model *model_open(const char *path, const model_options *options, brisk_error *error);
// The same with no tokenizer and no chat template, for callers that bring their own token ids.
model *model_open_plan(const char *path, const model_options *options, brisk_error *error);
model *model_open_weights(const char *path, const char *quant, brisk_error *error);
void model_close(model *loaded);
