// The passes over a whole row of logits. One vectorised scan finds the largest logit of each block,
// and the rest use that to skip the blocks that cannot matter.
#pragma once

#include "base/util.h"

enum { LOGITS_BLOCK = 128 };

typedef struct candidate {
    float logit;
    int32_t token;
    float weight; // the caller's
} candidate;

typedef struct logits_row {
    int32_t size;
    int32_t block_count;
    const float *values;
    float largest;
    float *block_largest;
    float *block_masses;
    float last_block[LOGITS_BLOCK]; // padded with -infinity
} logits_row;

bool logits_row_init(logits_row *row, int32_t size);
void logits_row_free(logits_row *row);

// Points the row at these values. False if one is NaN or +infinity.
bool logits_scan(logits_row *row, const float *values);

// The rest need a scanned row whose largest logit is finite.

// The lowest token with the largest logit.
int32_t logits_best(const logits_row *row);
// Lists the tokens whose logit is finite and at least `floor`, and returns how many.
int32_t logits_gather(const logits_row *row, float floor, candidate *out);
// The sum of exp((logit - largest) * scale).
double logits_mass(logits_row *row, float scale);
// The token at which that sum, taken in order, passes this fraction of its total.
int32_t logits_draw(logits_row *row, float scale, double fraction);
