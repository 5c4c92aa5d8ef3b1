// The tokens of pieces of text that were encoded lately. Any number of threads may share a memo.
// Pieces are compared byte for byte, so what it holds can change only how long encoding takes.
#pragma once

#include "text/tokenizer.h"

typedef struct token_memo token_memo;

// Whose a piece is. A strong digest, so that nobody can work towards another's.
typedef struct memo_owner {
    unsigned char digest[32];
} memo_owner;

// salt may be NULL. False if memory runs out.
bool memo_owner_init(memo_owner *owner, const char *salt);

// Beyond max_bytes, the pieces that were used least lately go.
token_memo *token_memo_new(size_t max_bytes);
void token_memo_free(token_memo *memo);

// Appends the piece's tokens. False if it is not there, or memory runs out.
bool token_memo_recall(token_memo *memo, const memo_owner *owner, text_view piece, token_list *out);
// Does nothing if the piece would take too much of the memo, or memory runs out.
void token_memo_keep(token_memo *memo, const memo_owner *owner, text_view piece, const int32_t *ids,
                     size_t count);
uint64_t token_memo_recalled_tokens(token_memo *memo);
