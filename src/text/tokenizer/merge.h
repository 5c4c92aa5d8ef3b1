// Byte-pair merging of one word, which serves SentencePiece too: only the priorities differ.
#pragma once

#include "text/tokenizer.h"
#include "text/tokenizer/vocabulary.h"

typedef struct merge_rules {
    bool keeps_whole_words; // a word that is a token is not built up by merges
    bool fuses_unknown;     // a run of characters without tokens gives one unknown token
    int32_t unknown;        // if -1, such characters are dropped
} merge_rules;

enum { MERGE_USUAL_WINDOW = 4096 }; // small enough to stay in the cache

// One thread's working memory. Set the first three members and zero the rest.
typedef struct merger {
    const token_table *table;
    const merge_rules *rules;
    size_t window; // how many symbols of a long word are merged at a time; it changes no token
    buffer word;
    struct merge_symbol *symbols;
    size_t symbol_capacity;
    uint64_t *heap;
    size_t heap_count;
    size_t heap_capacity;
} merger;

// Appends a word's tokens: in linear time with real vocabularies, and in O(n log n) with any.
// False if memory runs out.
bool merger_encode(merger *state, const char *word, size_t length, token_list *out);
void merger_free(merger *state);

bool token_list_append(token_list *list, int32_t token);
