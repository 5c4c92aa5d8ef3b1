// Text to token ids and back. Any number of threads may share a tokenizer.
#pragma once

#include "store/gguf_writer.h"
#include "store/store.h"
#include "text/prompt.h"

typedef struct tokenizer tokenizer;

enum { TOKEN_IMAGE = -1 }; // for each byte of a prompt's image spans

// A zeroed list is empty; the owner frees ids.
typedef struct token_list {
    int32_t *ids;
    size_t count;
    size_t capacity;
} token_list;

// Lets encoding take the tokens of text that was encoded lately under the same salt, so that a
// conversation's old turns are not merged again. The tokens are the same with it or without.
typedef struct token_reuse {
    const char *salt; // or NULL
} token_reuse;

// From GGUF metadata, or from a folder's tokenizer.json and configs. files must outlive it.
tokenizer *tokenizer_open(const store *files, brisk_error *error);
void tokenizer_close(tokenizer *vocabulary);

// Appends to out. flags are brisk.h's BRISK_TOKENIZE_ values. Any bytes may be given, but those
// that the vocabulary has no token for become its unknown token, or are dropped if it has none.
bool tokenizer_encode(const tokenizer *vocabulary, const char *text, size_t length, unsigned flags,
                      token_list *out, brisk_error *error);
// The same. Here and below, reuse may be NULL.
bool tokenizer_encode_reusing(const tokenizer *vocabulary, const char *text, size_t length,
                              unsigned flags, const token_reuse *reuse, token_list *out,
                              brisk_error *error);
// Appends a rendered chat: only its template spans can match control tokens. The result has BOS
// wherever the model wants it, so the caller adds none.
bool tokenizer_encode_prompt(const tokenizer *vocabulary, const prompt *rendered,
                             const token_reuse *reuse, token_list *out, brisk_error *error);
// How many tokens reuse has supplied so far.
uint64_t tokenizer_recalled_tokens(const tokenizer *vocabulary);

// A model's output may be wider than this; such ids have no bytes.
int32_t tokenizer_size(const tokenizer *vocabulary);
// The bytes that a token stands for; for a control token, its spelling.
text_view tokenizer_bytes(const tokenizer *vocabulary, int32_t token);
bool tokenizer_is_control(const tokenizer *vocabulary, int32_t token);
// Whether the token ends generation.
bool tokenizer_is_end(const tokenizer *vocabulary, int32_t token);
// Whether encoding puts a space before the text, which a reply's first token then carries.
bool tokenizer_adds_space(const tokenizer *vocabulary);
// Whether the model wants BOS at the start of a prompt.
bool tokenizer_adds_bos(const tokenizer *vocabulary);
// -1 if the model has none.
int32_t tokenizer_bos(const tokenizer *vocabulary);
int32_t tokenizer_eos(const tokenizer *vocabulary);
// The token that the files put after a text, such as [SEP], or -1. It has no place in a prompt.
int32_t tokenizer_closer(const tokenizer *vocabulary);
// From now on, BRISK_TOKENIZE_ADD_BOS adds that too, as it does from the start for WordPiece. Call
// it before the tokenizer is shared.
void tokenizer_use_closer(tokenizer *vocabulary);

// Writes a tokenizer that came from a folder, with unused tokens up to padded_size (the
// embedding's rows). For one that came from GGUF, copy the file's own keys.
bool tokenizer_write_gguf(const tokenizer *vocabulary, gguf_writer *writer, int32_t padded_size,
                          brisk_error *error);
