// Cutting text into words with a chain of regular expressions. Each stage cuts the pieces of the
// one before, and what it does not match stays as a piece.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"

enum { SPLIT_MAX_STAGES = 8 };

typedef struct split_stage {
    char *pattern;
    pcre2_code *code;
    bool drops_unmatched;
} split_stage;

// A zeroed splitter has no stages.
typedef struct splitter {
    split_stage stages[SPLIT_MAX_STAGES];
    size_t count;
} splitter;

// The pattern means what it does to Oniguruma, which tokenizer.json files are written for.
bool splitter_add(splitter *chain, const char *pattern, bool drops_unmatched, brisk_error *error);
void splitter_free(splitter *chain);

// One thread's use of a splitter. Set the first four members and zero the rest.
typedef struct split_run {
    const splitter *chain;
    bool (*take_word)(void *context, const char *word, size_t length); // false sets the error
    void *context;
    brisk_error *error;
    pcre2_match_data *match;
    pcre2_match_context *limits;
} split_run;

// Bytes that are not UTF-8 become words of their own.
bool split_text(split_run *run, const char *text, size_t length);
void split_run_free(split_run *run);
