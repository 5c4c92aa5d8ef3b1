// A vocabulary arranged for finding the tokens that a grammar allows. Tokens are grouped by the
// kinds of their characters, since a grammar mostly takes or refuses a whole group up to some
// length, and each group has a trie for when it does not.
#pragma once

#include "base/util.h"

enum {
    TOKEN_MAX_BYTES = 1024,    // a longer token is never allowed
    PLAIN_MAX_CHARACTERS = 20, // a longer one is in the last group
    TOKEN_GROUPS = 12,
};

// Characters of no kind are those that JSON escapes, and unusual spaces.
typedef enum character_kind {
    KIND_LOWER,
    KIND_UPPER,
    KIND_SPACE,
    KIND_DIGIT,
    KIND_MARK,
    KIND_WIDE, // beyond ASCII
    KIND_COUNT,
} character_kind;

// Characters whose bytes are each in a range.
typedef struct character_form {
    character_kind kind;
    uint8_t length;
    uint8_t ranges[4][2];
} character_form;

extern const character_form CHARACTER_FORMS[];
extern const size_t CHARACTER_FORM_COUNT;

// A node is followed by its descendants, and its own tokens by theirs.
typedef struct trie_node {
    uint32_t end; // of its descendants
    uint32_t first_token;
    uint8_t byte;
} trie_node;

typedef struct token_group {
    // Bits for the kinds of its tokens' characters, and of those after the first. The last group
    // has none, and takes any token.
    unsigned kinds;
    unsigned later_kinds;
    uint32_t root;
    uint64_t *members;
} token_group;

// Immutable. Sets of tokens are bits, in `words` words.
typedef struct token_index {
    size_t words;
    int32_t longest; // token, in bytes
    token_group groups[TOKEN_GROUPS];
    uint64_t *no_longer_than[PLAIN_MAX_CHARACTERS + 1]; // so many characters
    trie_node *nodes;                                   // with one more at the end
    int32_t *tokens;
} token_index;

// A token's bytes; none if it is never to be allowed.
typedef const char *token_reader(const void *user, int32_t token, size_t *length);

// NULL without memory.
token_index *token_index_new(int32_t count, token_reader *read, const void *user);
void token_index_free(token_index *self);

static inline bool token_set_has(const uint64_t *set, int32_t token) {
    return set[(uint32_t)token / 64] >> (uint32_t)token % 64 & 1;
}

static inline void token_set_add(uint64_t *set, int32_t token) {
    set[(uint32_t)token / 64] |= UINT64_C(1) << (uint32_t)token % 64;
}
