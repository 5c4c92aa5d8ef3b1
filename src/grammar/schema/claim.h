// A claim says something about the rest of a string, such as "a digit comes next, and then this
// other claim holds". Reading a character turns one claim into another, and equal claims are one
// object, so they serve as the states of an automaton. Lookahead is simply AND and NOT.
#pragma once

#include "grammar/schema/pattern.h"

typedef struct claim claim;
typedef struct claim_pool claim_pool;

claim_pool *claim_pool_new(compiler *c);
// Once it is, its answers mean nothing.
bool claim_pool_is_spent(const claim_pool *pool);

// That the pattern matches somewhere.
claim *claim_of_pattern(claim_pool *pool, const pattern_part *pattern);
// What must hold after this character. `at_start` is whether nothing was read before.
claim *claim_after(claim_pool *pool, claim *before, int32_t code, bool at_start);
bool claim_holds_at_end(claim_pool *pool, claim *self, bool at_start);
// Whether it plainly is; some claims are false in less obvious ways.
bool claim_is_false(const claim *self);
