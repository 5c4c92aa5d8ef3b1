// The tokens' bytes, an index from bytes to token, and the order in which neighbours merge.
// Spellings are decoded at load, so that encoding works on the text's own bytes.
#pragma once

#include "base/buffer.h"
#include "store/store.h"

#define SPACE_MARK "\xE2\x96\x81" // U+2581, which SentencePiece writes for a space

// How a file spells its tokens.
typedef enum token_alphabet {
    ALPHABET_NONE,
    ALPHABET_BYTES,  // one printable character for each byte; merging starts from bytes
    ALPHABET_TEXT,   // text, with SPACE_MARK for a space; merging starts from characters
    ALPHABET_PIECES, // WordPiece's: text, after ## unless it starts a word
} token_alphabet;

// A token with none of these is unused, and has no bytes.
enum {
    TOKEN_MERGED = 1 << 0,       // merging may produce it
    TOKEN_BYTE = 1 << 1,         // spelled <0xXX>; stands in for characters that have no token
    TOKEN_ADDED = 1 << 2,        // cut out of the text before merging
    TOKEN_CONTROL = 1 << 3,      // added, but never cut out of content
    TOKEN_END = 1 << 4,          // ends generation
    TOKEN_STRIPS_LEFT = 1 << 5,  // takes the white space before it
    TOKEN_STRIPS_RIGHT = 1 << 6, // takes the white space after it
    TOKEN_WHOLE_WORD = 1 << 7,   // does not match inside a word
    TOKEN_NORMALIZED = 1 << 8,   // is looked for after normalization
};

// A token as its file describes it.
typedef struct token_entry {
    text_view spelling;
    uint16_t flags;
} token_entry;

typedef struct token_table {
    token_alphabet alphabet;
    int32_t count;
    uint16_t *flags;
    uint32_t *starts; // [count + 1] into bytes
    buffer bytes;
    // Parallel to bytes: how early the parts of a token before and from this byte merge into it.
    // Higher is earlier, and 0 is never.
    uint32_t *priorities;
    uint32_t *slots; // open addressing; a slot's low bits are token + 1, and the rest is hash
    uint32_t slot_mask;
    size_t longest;
    int32_t byte_tokens[256]; // -1 where there is none
    bool precedes_space[256]; // whether some token has this byte just before a space
} token_table;

bool token_table_build(token_table *table, token_alphabet alphabet, const token_entry *entries,
                       int32_t count, brisk_error *error);
void token_table_free(token_table *table);

// Lets two spellings merge, at rank 0 first. A merge that makes no token is ignored.
void token_table_add_merge(token_table *table, text_view left, text_view right, size_t rank,
                           buffer *scratch);
// Splits a merge written as "left right". False if it has no such form.
bool merge_split(text_view merge, text_view *left, text_view *right);
// Lets any two parts of a token merge into it, at the highest score first.
void token_table_set_score(token_table *table, int32_t token, float score);

// The TOKEN_MERGED token with these bytes, or -1.
int32_t token_table_find(const token_table *table, const char *bytes, size_t length);
// Appends the spelling of a TOKEN_MERGED token's bytes, or of a part of them.
void token_table_spell(const token_table *table, const char *bytes, size_t length, buffer *out);

static inline text_view token_table_bytes(const token_table *table, int32_t token) {
    uint32_t start = table->starts[token];
    return (text_view){table->bytes.data + start, table->starts[token + 1] - start};
}

static inline bool text_view_is(text_view view, const char *text) {
    return view.data && view.length == strlen(text) && memcmp(view.data, text, view.length) == 0;
}
