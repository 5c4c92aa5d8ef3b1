// Rewriting text before it is split into words, while keeping track of which bytes are content.
#pragma once

#include "base/buffer.h"

typedef struct marked_text {
    const char *text;
    const char *marks; // a prompt_mark for each byte
    size_t length;
} marked_text;

typedef struct normalizer {
    bool composes;         // to Unicode's form C
    bool prepends_space;   // even if there is one
    bool folds_space_mark; // U+2581 and a space are the same to SentencePiece
    // BERT's, which never come with those above.
    bool cleans; // drops unprintable characters
    bool parts_ideographs;
    bool strips_accents;
    bool lowercases;
} normalizer;

// One thread's working memory; a zeroed one is empty.
typedef struct normalize_scratch {
    buffer text;
    buffer marks;
    int32_t *codes;
    size_t code_capacity;
    uint64_t *keys;
    size_t key_capacity;
} normalize_scratch;

// *out lasts until the scratch is used again. Bytes that are not UTF-8 pass through.
// False if memory runs out.
bool normalize(const normalizer *rules, marked_text in, normalize_scratch *scratch,
               marked_text *out);
void normalize_scratch_free(normalize_scratch *scratch);

static inline marked_text marked_text_slice(marked_text whole, size_t start, size_t end) {
    return (marked_text){whole.text + start, whole.marks + start, end - start};
}
