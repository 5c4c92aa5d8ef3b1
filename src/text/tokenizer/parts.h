// What a tokenizer is made of, and the steps that load one.
#pragma once

#include "text/tokenizer.h"
#include "text/tokenizer/added.h"
#include "text/tokenizer/memo.h"
#include "text/tokenizer/merge.h"
#include "text/tokenizer/seams.h"
#include "text/tokenizer/split.h"
#include "text/tokenizer/wordpiece.h"

#define KEY(name) "tokenizer.ggml." name
// GGUF's standard keys cannot say all that a tokenizer.json can. A file that brisk wrote keeps
// the rest under this key: the tokenizer.json without its vocabulary and merges.
#define PIPELINE_KEY "tokenizer.brisk.pipeline"

enum { MAX_TOKEN_COUNT = 1 << 24 };

// The values of tokenizer.ggml.token_type.
typedef enum gguf_token_type {
    GGUF_TOKEN_NORMAL = 1,
    GGUF_TOKEN_UNKNOWN,
    GGUF_TOKEN_CONTROL,
    GGUF_TOKEN_USER_DEFINED,
    GGUF_TOKEN_UNUSED,
    GGUF_TOKEN_BYTE,
} gguf_token_type;

// Which of the texts between added tokens get a leading space, if they have none.
typedef enum leading_space { SPACE_NEVER, SPACE_FIRST, SPACE_ALWAYS } leading_space;

// The members are in the order in which text passes through them.
struct tokenizer {
    added_set added;
    normalizer normalization;
    added_set normalized_added;
    leading_space space;
    seam_set seams;
    token_memo *memo; // of the pieces between seams
    splitter words;
    size_t longest_word; // in characters; 0 unless it is WordPiece, which finds its own words
    merge_rules rules;
    token_table table;

    int32_t bos;
    int32_t eos;
    int32_t closer;
    bool adds_bos;
    bool adds_closer;
    char *pipeline; // PIPELINE_KEY's text; NULL if the tokenizer never was a tokenizer.json
};

// The tokens while they are being read. The spellings belong to the reader.
typedef struct token_draft {
    token_alphabet alphabet;
    token_entry *entries;
    int32_t count;
} token_draft;

bool tokenizer_read_gguf(tokenizer *out, const store *files, brisk_error *error);
bool tokenizer_read_folder(tokenizer *out, const store *files, brisk_error *error);
// Applies all of a tokenizer.json but its vocabulary, merges and post-processor.
bool tokenizer_read_pipeline(tokenizer *out, token_draft *draft, json_object *root,
                             brisk_error *error);
// Builds the tables from a finished draft. Merges are added afterwards.
bool tokenizer_assemble(tokenizer *out, token_draft *draft, brisk_error *error);

// -1 if no token is spelled so.
int32_t token_draft_find(const token_draft *draft, const char *spelling);
// Does nothing for -1.
void token_draft_mark_end(token_draft *draft, int32_t token);
// Corrects the flags of end tokens and turn markers, which files often get wrong.
void token_draft_assign_roles(token_draft *draft, int32_t bos);
bool spelling_ends_generation(text_view spelling);
