// Which tokens a grammar allows next. What is learned is kept, for all the grammar's matchers.
#pragma once

#include "grammar/grammar.h"
#include "grammar/token_index.h"

// For one thread at a time.
typedef struct mask_cache mask_cache;

// The grammar and the index must outlive it. When it has outgrown max_bytes, it starts afresh.
// NULL without memory.
mask_cache *mask_cache_new(const grammar *rules, const token_index *index, size_t max_bytes);
void mask_cache_free(mask_cache *self);
size_t mask_cache_bytes(const mask_cache *self);

// The set of tokens whose bytes the matcher allows, valid until the next call. With drops_space,
// a token's leading space does not count. The work is the matcher's, and so is a failure, as in
// matcher_check. Neither depends on what the cache held.
const uint64_t *mask_cache_get(mask_cache *self, matcher *place, bool drops_space,
                               brisk_error *error);

// Copies logits, with -infinity for tokens outside the set. Those that are broken stay so.
void mask_apply(const uint64_t *allowed, const float *logits, float *out, int32_t count);
