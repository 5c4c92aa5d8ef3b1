// Finding added tokens, which are cut out of the text before anything is merged.
#pragma once

#include "text/tokenizer/normalize.h"
#include "text/tokenizer/vocabulary.h"

// A zeroed set is empty.
typedef struct added_set {
    struct added_token *tokens;
    size_t count;
    size_t capacity;
    bool first_bytes[256];
} added_set;

// start and end include the white space that the token strips.
typedef struct added_match {
    size_t start;
    size_t end;
    int32_t token;
} added_match;

// Copies the pattern. False if memory runs out.
bool added_set_insert(added_set *set, text_view pattern, int32_t token, uint16_t flags);
// Call once, after the last insertion.
void added_set_sort(added_set *set);
void added_set_free(added_set *set);

// The leftmost, then longest, match at or after `from`. A control token never matches content.
bool added_set_find(const added_set *set, marked_text in, size_t from, added_match *out);
