// Turning a caller's request into a checked one that owns its tokens. Runs on the caller's thread.
#pragma once

#include "engine/adapter_list.h"
#include "engine/grammar_store.h"
#include "engine/prompt_fit.h"
#include "sample/sampler.h"

enum { REQUEST_MAX_CHOICES = 128, REQUEST_MAX_BIASES = 1 << 20 };

// What a request is checked against. Immutable once the engine is open.
typedef struct request_rules {
    const model *loaded;
    int32_t context_tokens;
    bool slides;         // by default
    int32_t most_drafts; // in a step; 0 if speculation is off
    token_list end_tokens;
    token_list control_tokens; // the others
    picture_store *pictures;   // NULL if the model cannot see
    grammar_store *grammars;
    const adapter_list *adapters;
} request_rules;

typedef struct checked_request {
    brisk_request given; // its pointers last only as long as brisk_submit
    fitted_prompt prompt;
    prompt_pictures pictures;
    uint64_t cache_root;
    int32_t most_drafts;
    int32_t adapter;    // 0 for none
    const char **stops; // what given.stop points to, if the chat format has stop strings
    token_bias *biases;
    token_list shown_tokens;
    stored_grammar *form; // that the reply is held to, or NULL
    sampler_settings sampling;
} checked_request;

bool request_rules_init(request_rules *rules, const model *loaded, int32_t context_tokens,
                        bool slides, brisk_error *error);
void request_rules_free(request_rules *rules);

brisk_request request_defaults(const request_rules *rules);
// Free *out whatever the result.
bool request_check(const request_rules *rules, const brisk_request *given, checked_request *out,
                   brisk_error *error);
// Whether a token that is not an end token adds its bytes to the reply.
bool request_shows(const checked_request *request, const tokenizer *vocabulary, int32_t token);
void checked_request_free(checked_request *request);
