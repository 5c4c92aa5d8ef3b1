// Seams: places where normalized text can be cut and its parts encoded apart, with the same tokens.
// They lie between an ASCII letter and a space, if the tokenizer is known never to join the two.
#pragma once

#include "text/tokenizer/merge.h"
#include "text/tokenizer/split.h"

// A zeroed set finds none.
typedef struct seam_set {
    bool follows[256]; // whether a space after this byte starts at a seam
} seam_set;

void seam_set_init(seam_set *seams, const splitter *words, const merge_rules *rules,
                   const token_table *table);
// The first seam at or after `from`, which is above 0, or else the text's length.
size_t seam_set_find(const seam_set *seams, text_view text, size_t from);
