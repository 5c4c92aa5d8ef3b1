// The passes, in the compilers' own vectors. The file that includes this defines LANES, and TARGET
// as the attribute that allows vectors so wide.
#pragma once

#include <math.h>

#include "sample/passes.h"

enum {
    BLOCK_VECTORS = LOGITS_BLOCK / LANES,
    LINE_FLOATS = 16,
    PREFETCH_BLOCKS = 8, // the hardware's own prefetching stops at the end of each page
};

typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t bits __attribute__((vector_size(LANES * sizeof(uint32_t))));

// A million tokens this far below the best weigh less than a float's rounding of it.
#define NEGLIGIBLE_EXPONENT (-31.0F)

TARGET ALWAYS_INLINE floats load(const float *values) {
    floats vector;
    memcpy(&vector, values, sizeof vector);
    return vector;
}

TARGET ALWAYS_INLINE floats larger(floats a, floats b) {
    bits a_wins = (bits)(a > b);
    return (floats)(((bits)a & a_wins) | ((bits)b & ~a_wins));
}

typedef float quad __attribute__((vector_size(4 * sizeof(float))));

// A vector as its 16-byte parts, which every target folds cheaply.
typedef union quads {
    floats whole;
    quad parts[LANES / 4];
} quads;

TARGET ALWAYS_INLINE float largest_lane(floats vector) {
    quads split = {vector};
    quad top = split.parts[0];
    for (int part = 1; part < LANES / 4; part++)
        for (int i = 0; i < 4; i++)
            top[i] = MAX(top[i], split.parts[part][i]);
    return MAX(MAX(top[0], top[2]), MAX(top[1], top[3]));
}

// Adds the second half to the first, over and over: an order that no width of vector changes.
TARGET ALWAYS_INLINE float fold(floats *vectors, int count) {
#pragma GCC unroll 8
    for (int half = count / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            vectors[i] += vectors[i + half];
    quads split = {vectors[0]};
    for (int half = LANES / 8; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            split.parts[i] += split.parts[i + half];
    quad sum = split.parts[0];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// exp(x) for x <= 0, as 2^n times a Taylor series of the remainder; 0 when negligible.
TARGET ALWAYS_INLINE floats exponential(floats x) {
    const float rounder = 0x1.8p23F; // adding it leaves the nearest integer in the low bits
    floats shifted = x * (float)M_LOG2E + rounder;
    floats rest = x - (shifted - rounder) * (float)M_LN2;
    floats square = rest * rest; // terms in pairs make a shorter chain than Horner's rule
    floats high = square * (1.0F / 720) + (rest * (1.0F / 120) + 1.0F / 24);
    floats series = (high * square + (rest * (1.0F / 6) + 0.5F)) * square + (rest + 1);
    return (floats)(((bits)series + ((bits)shifted << 23)) & (bits)(x >= NEGLIGIBLE_EXPONENT));
}

TARGET static bool scan(const float *values, int32_t block_count, float *block_largest) {
    floats total = {0}; // comparisons lose a NaN, but a sum keeps it
    for (int32_t block = 0; block < block_count; block++) {
        const float *next = values + block * LOGITS_BLOCK;
        const float *ahead = values + MIN(block + PREFETCH_BLOCKS, block_count - 1) * LOGITS_BLOCK;
        for (int i = 0; i < LOGITS_BLOCK; i += LINE_FLOATS)
            __builtin_prefetch(ahead + i);
        floats top = load(next);
        for (int i = 0; i < LOGITS_BLOCK; i += 4 * LANES) {
            floats a = load(next + i), b = load(next + i + LANES);
            floats c = load(next + i + 2 * LANES), d = load(next + i + 3 * LANES);
            top = larger(top, larger(larger(a, b), larger(c, d)));
            total += (a + b) + (c + d);
        }
        block_largest[block] = largest_lane(top);
    }
    return !isnan(fold(&total, 1));
}

TARGET static float weigh(const float *values, float largest, float scale, float floor,
                          float *weights) {
    floats vectors[BLOCK_VECTORS];
#pragma GCC unroll 8
    for (int i = 0; i < BLOCK_VECTORS; i++) {
        floats logits = load(values + i * LANES);
        floats weight = exponential((logits - largest) * scale);
        weight = (floats)((bits)weight & (bits)(logits >= floor));
        memcpy(weights + i * LANES, &weight, sizeof weight);
        vectors[i] = weight;
    }
    return fold(vectors, BLOCK_VECTORS);
}
