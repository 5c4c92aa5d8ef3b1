// Questions about a whole row of logits. One vectorised scan finds the largest logit of each block,
// and the rest use that to skip the blocks that cannot matter.
#pragma once

#include "sample/passes.h"

enum { LOGITS_MISSED = -1 };

typedef struct candidate {
    float logit;
    int32_t token;
    float weight; // the caller's
} candidate;

typedef struct logits_row {
    const logit_passes *passes;
    int32_t size;
    int32_t block_count;
    const float *values;
    float largest;
    float *block_largest; // these two have room for whole blocks of blocks
    float *block_masses;
    float last_block[LOGITS_BLOCK]; // padded with -infinity
} logits_row;

static inline bool ranks_before(candidate a, candidate b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
}

// The limit before which rank the finite logits that are at least `floor`.
candidate logits_limit(float floor);

bool logits_row_init(logits_row *row, int32_t size, const logit_passes *passes);
void logits_row_free(logits_row *row);

// Points the row at these values. False if one is NaN or +infinity.
bool logits_scan(logits_row *row, const float *values);

// The rest need a scanned row whose largest logit is finite. Those with a limit see only the tokens
// that rank before it. A token's weight is exp((logit - largest) * scale).

// The lowest token with the largest logit.
int32_t logits_best(const logits_row *row);
// Lists the tokens, and returns how many.
int32_t logits_gather(const logits_row *row, candidate limit, candidate *out);
// One token's weight, and the sum of theirs, at a scale of 1.
float logits_weight(const logits_row *row, int32_t token);
double logits_mass(const logits_row *row, candidate limit);
// The token at which the sum of weights, taken in order, passes this fraction of its total.
int32_t logits_draw(logits_row *row, candidate limit, float scale, double fraction);
// Draws with the same odds, but gives a light block the most that it could weigh instead of
// weighing it. LOGITS_MISSED, at most 1 time in 3, if the draw falls into that excess.
int32_t logits_try_draw(logits_row *row, candidate limit, float scale, double fraction);
