// Which tokens each page holds, and which page holds given tokens.
//
// A page's tokens mean something only after the tokens before them. That history has a number, a
// prefix_id, which a full page passes on to the page that follows it. Every slot is entered under
// the hash of its page up to there, so a search costs the same however many pages there are.
#pragma once

#include "plan/batch.h"

typedef struct prefix_index prefix_index;

// Equal ids stand for equal histories, and an id is never given to another history. Ids that
// the index makes count up from 1, which leaves 0 and the upper half for the empty histories.
typedef uint64_t prefix_id;

typedef struct page_match {
    int32_t page;
    int32_t length;
} page_match;

// With `whole`, a page is of use only for all of its tokens, and never for the first few.
prefix_index *prefix_index_new(int32_t page_count, int32_t page_tokens, bool whole);
void prefix_index_free(prefix_index *index);

// Makes an empty page hold what follows `before`.
void prefix_index_begin(prefix_index *index, int32_t page, prefix_id before);
void prefix_index_append(prefix_index *index, int32_t page, const int32_t *tokens, int32_t count);
void prefix_index_truncate(prefix_index *index, int32_t page, int32_t length);

int32_t prefix_index_length(const prefix_index *index, int32_t page);
const int32_t *prefix_index_tokens(const prefix_index *index, int32_t page);
prefix_id prefix_index_before(const prefix_index *index, int32_t page);
// The history that ends with this page, which is full.
prefix_id prefix_index_after(const prefix_index *index, int32_t page);
// The page after `before` that starts with the most of these tokens.
page_match prefix_index_find(const prefix_index *index, prefix_id before, const int32_t *tokens,
                             int32_t count);
// Another page that holds all that this one does, or NO_PAGE.
int32_t prefix_index_find_twin(const prefix_index *index, int32_t page);
