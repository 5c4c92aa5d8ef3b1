// Passes over logits, in the compilers' portable 16-byte vectors, which every target has.
#include "sample/logits.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { LANES = 4 };
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t ints __attribute__((vector_size(LANES * sizeof(int32_t))));

// A million tokens this far below the best weigh less than a float's rounding of it.
#define NEGLIGIBLE_EXPONENT (-31.0F)

ALWAYS_INLINE floats load(const float *values) {
    floats vector;
    memcpy(&vector, values, sizeof vector);
    return vector;
}

ALWAYS_INLINE floats larger(floats a, floats b) {
    ints a_wins = a > b;
    return (floats)(((ints)a & a_wins) | ((ints)b & ~a_wins));
}

ALWAYS_INLINE float lane_sum(floats vector) {
    return (vector[0] + vector[1]) + (vector[2] + vector[3]);
}

// exp(x) for x <= 0, as 2^n times a Taylor series of the remainder; 0 when negligible.
ALWAYS_INLINE floats exponential(floats x) {
    const float rounder = 0x1.8p23F; // adding it leaves the nearest integer in the low bits
    floats shifted = x * (float)M_LOG2E + rounder;
    floats rest = x - (shifted - rounder) * (float)M_LN2;
    floats series = rest * (1.0F / 720) + 1.0F / 120;
    series = series * rest + 1.0F / 24;
    series = series * rest + 1.0F / 6;
    series = series * rest + 0.5F;
    series = series * rest + 1;
    series = series * rest + 1;
    ints power = (((ints)shifted + 127) & 0xFF) << 23;
    return (floats)((ints)(series * (floats)power) & (x >= NEGLIGIBLE_EXPONENT));
}

bool logits_row_init(logits_row *row, int32_t size) {
    *row = (logits_row){.size = size, .block_count = DIV_UP(size, LOGITS_BLOCK)};
    for (int i = 0; i < LOGITS_BLOCK; i++)
        row->last_block[i] = -INFINITY;
    row->block_largest = calloc(row->block_count, sizeof *row->block_largest);
    row->block_masses = calloc(row->block_count, sizeof *row->block_masses);
    return row->block_largest && row->block_masses;
}

void logits_row_free(logits_row *row) {
    free(row->block_largest);
    free(row->block_masses);
}

static const float *block_values(const logits_row *row, int32_t block) {
    return block == row->block_count - 1 ? row->last_block : row->values + block * LOGITS_BLOCK;
}

bool logits_scan(logits_row *row, const float *values) {
    int32_t last_start = (row->block_count - 1) * LOGITS_BLOCK;
    memcpy(row->last_block, values + last_start, (row->size - last_start) * sizeof *values);
    row->values = values;
    float largest = -INFINITY;
    floats total = {0}; // comparisons lose a NaN, but a sum keeps it
    for (int32_t block = 0; block < row->block_count; block++) {
        const float *next = block_values(row, block);
        floats top = load(next);
        for (int i = 0; i < LOGITS_BLOCK; i += 4 * LANES) {
            floats a = load(next + i), b = load(next + i + LANES);
            floats c = load(next + i + 2 * LANES), d = load(next + i + 3 * LANES);
            top = larger(top, larger(larger(a, b), larger(c, d)));
            total += (a + b) + (c + d);
        }
        row->block_largest[block] = MAX(MAX(top[0], top[1]), MAX(top[2], top[3]));
        largest = MAX(largest, row->block_largest[block]);
    }
    row->largest = largest;
    if (!isnan(lane_sum(total)))
        return largest < INFINITY;
    // Huge finite logits can also overflow the sum into NaN.
    for (int32_t token = 0; token < row->size; token++)
        if (!(values[token] < INFINITY))
            return false;
    return true;
}

int32_t logits_best(const logits_row *row) {
    int32_t block = 0;
    while (row->block_largest[block] < row->largest)
        block++;
    int32_t token = block * LOGITS_BLOCK;
    while (row->values[token] < row->largest)
        token++;
    return token;
}

int32_t logits_gather(const logits_row *row, float floor, candidate *out) {
    floor = MAX(floor, -FLT_MAX);
    int32_t count = 0;
    for (int32_t block = 0; block < row->block_count; block++) {
        if (row->block_largest[block] < floor)
            continue;
        const float *values = block_values(row, block);
        for (int32_t i = 0; i < LOGITS_BLOCK; i++)
            if (values[i] >= floor)
                out[count++] = (candidate){.logit = values[i], .token = block * LOGITS_BLOCK + i};
    }
    return count;
}

double logits_mass(logits_row *row, float scale) {
    double total = 0;
    for (int32_t block = 0; block < row->block_count; block++) {
        const float *values = block_values(row, block);
        floats sum = {0};
        if ((row->block_largest[block] - row->largest) * scale >= NEGLIGIBLE_EXPONENT)
            for (int i = 0; i < LOGITS_BLOCK; i += LANES)
                sum += exponential((load(values + i) - row->largest) * scale);
        row->block_masses[block] = lane_sum(sum);
        total += row->block_masses[block];
    }
    return total;
}

int32_t logits_draw(logits_row *row, float scale, double fraction) {
    double left = fraction * logits_mass(row, scale);
    int32_t block = 0;
    while (block < row->block_count - 1 && left >= row->block_masses[block])
        left -= row->block_masses[block++];
    const float *values = block_values(row, block);
    for (int i = 0; i < LOGITS_BLOCK; i++) {
        left -= expf((values[i] - row->largest) * scale);
        if (left < 0)
            return block * LOGITS_BLOCK + i;
    }
    return logits_best(row); // the draw fell into the sums' rounding
}
