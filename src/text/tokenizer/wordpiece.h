// BERT's way with text: its normaliser, its words, and WordPiece's longest matches.
#pragma once

#include "text/tokenizer/merge.h"
#include "text/tokenizer/normalize.h"

enum { WORDPIECE_USUAL_LONGEST_WORD = 100 };

// Appends to the scratch's text and marks.
void wordpiece_normalize(const normalizer *rules, marked_text in, normalize_scratch *out);

// Appends the tokens of normalized text. A word of more than longest_word characters, or one that
// the pieces cannot spell, is the unknown token. False if memory runs out.
bool wordpiece_encode(merger *state, size_t longest_word, text_view text, token_list *out);
