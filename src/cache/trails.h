// What recent sequences left in the cache, for finding a prompt that is one of them with a stretch
// cut out. The prefix index cannot: it knows only exact histories.
//
// A trail holds no page. It remembers which pages had its tokens, and loses those that change.
#pragma once

#include "cache/cache.h"

typedef struct trails trails;

typedef struct trail_match {
    const page_table *source; // NULL if there is no match; valid until the next call
    table_cut cut;
} trail_match;

// The oldest are forgotten once they come to more than token_budget.
trails *trails_new(const cache *pool, int64_t token_budget);
void trails_free(trails *self);

// Every slot of the table must have been computed. If memory is short, nothing is remembered.
void trails_add(trails *self, const page_table *table, const int32_t *tokens);
// The cut that supplies the most of these tokens' start, if that is at least `least`.
trail_match trails_find(trails *self, uint64_t root, const int32_t *tokens, int32_t length,
                        int32_t least);
