// The grammars of recent requests, with the masks that were worked out for them. Any thread may
// take and release them.
#pragma once

#include "grammar/masks.h"
#include "text/tokenizer.h"

typedef struct grammar_store grammar_store;

typedef struct grammar_source {
    const char *text;
    bool is_schema; // or else GBNF
    uint64_t cache_root;
} grammar_source;

typedef struct stored_grammar {
    grammar *rules;
    mask_cache *masks; // for the step thread only
    const char *field; // of the request, for errors
} stored_grammar;

// It does no work before its first grammar. token_count is the model's. NULL without memory.
grammar_store *grammar_store_new(const tokenizer *vocabulary, int32_t token_count);
// Its grammars must have been released.
void grammar_store_free(grammar_store *self);

stored_grammar *grammar_store_take(grammar_store *self, grammar_source source, brisk_error *error);
void grammar_store_release(stored_grammar *taken);

// Makes an error that is the request's fault name the field. Returns false.
bool grammar_blame(const char *field, brisk_error *error);
// The control and end tokens are not in it. NULL without memory.
token_index *index_text_tokens(const tokenizer *vocabulary, int32_t token_count);
