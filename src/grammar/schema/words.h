// A choice among fixed texts.
#pragma once

#include "grammar/schema/compiler.h"

// UTF-8.
typedef struct word {
    const char *bytes;
    size_t length;
} word;

typedef LIST_OF(word) word_list;

// GBNF for any one of them. There must be some, and they are reordered.
const char *spell_words(compiler *c, word_list words);
