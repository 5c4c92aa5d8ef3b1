// The latest tokens of some text, indexed for finding what followed a few given ones. Adding and
// finding take constant time and allocate nothing.
#pragma once

#include "base/util.h"

enum { CORPUS_MIN_MATCH = 2, CORPUS_MAX_MATCH = 16, CORPUS_BREAK = -1 };

typedef struct corpus {
    int32_t *tokens; // a ring
    struct corpus_entry *entries;
    uint32_t capacity; // a power of two
    uint32_t end;      // positions count all that was ever added, and may wrap
} corpus;

// A place in a corpus, and how many tokens before it are those that a text ends with.
typedef struct corpus_match {
    const corpus *source; // NULL for none
    uint32_t next;
    int32_t length; // up to CORPUS_MAX_MATCH
} corpus_match;

// It holds at least so many tokens. A zeroed corpus can be freed.
bool corpus_init(corpus *self, int32_t capacity);
void corpus_free(corpus *self);

// Text is found only under the key that it was added with. CORPUS_BREAK parts two texts.
void corpus_add(corpus *self, uint64_t key, int32_t token);
// Adds all that the other still holds, and a break.
void corpus_add_all(corpus *self, uint64_t key, const corpus *other);

// The latest place that follows the text's last few tokens, preferring more of them.
corpus_match corpus_find(const corpus *self, uint64_t key, const int32_t *text, int32_t length);
// The token so far after the place, or a negative number if there is none to draft.
int32_t corpus_token(corpus_match place, int32_t ahead);
