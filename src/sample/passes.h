// The vectorised loops over blocks of logits, compiled once for each width of vector. All sets give
// the same bits.
#pragma once

#include "base/util.h"

enum { LOGITS_BLOCK = 128 };

typedef struct logit_passes {
    // Writes each block's largest logit. False if there may be a NaN, which that does not show.
    bool (*scan)(const float *values, int32_t block_count, float *block_largest);
    // Writes one block's weights, which may replace its values, and returns their sum. A weight is
    // exp((value - largest) * scale), or 0 for a value below the floor.
    float (*weigh)(const float *values, float largest, float scale, float floor, float *weights);
} logit_passes;

extern const logit_passes portable_passes;
#if defined(__x86_64__)
extern const logit_passes avx2_passes;
extern const logit_passes avx512_passes;
#endif

// The widest set for these bits of cpu_features.
const logit_passes *logit_passes_for(unsigned features);
