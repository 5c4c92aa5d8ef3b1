// The pre-tokenizers that a GGUF file names in tokenizer.ggml.pre.
#pragma once

#include "text/tokenizer/split.h"

#define GPT2_PATTERN                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define METASPACE_PATTERN " [^ ]*"

typedef struct split_preset {
    const char *names[6];
    const char *patterns[SPLIT_MAX_STAGES];
    bool keeps_whole_words;
    bool adds_bos; // unless the file says
    bool composes;
} split_preset;

// NULL if there is none.
const split_preset *split_preset_named(const char *name);
// The preset with these patterns that comes closest in the two options, or NULL.
const split_preset *split_preset_matching(const splitter *chain, bool keeps_whole_words,
                                          bool composes);
