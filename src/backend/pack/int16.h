// Floats as 16-bit integers with one scale a block, which x86 multiplies twice as fast as floats.
//
// A block is scaled by its length as a vector, not by its largest value. No dot product exceeds
// the product of two lengths, so a whole block sums in 32 bits. Rounding moves a block of 256 by
// about 1/10,000 of its length, which is half of what rounding to F16 does.
#pragma once

#include <math.h>

#include "base/half.h"

// Its square is below 2^31, with room for what rounding adds to a length.
#define INT16_LENGTH 46300.0F

// squares is the sum of the values' squares. Returns the scale, which a NaN reaches.
ALWAYS_INLINE float int16_round(const float *restrict values, int count, float squares,
                                int16_t *restrict codes) {
    uint32_t peak = 0; // magnitudes order as their bits do
    for (int i = 0; i < count; i++)
        peak = MAX(peak, float_bits(values[i]) & 0x7FFFFFFF);
    float scale = MAX(float_from_bits(peak) / INT16_MAX, sqrtf(squares) / INT16_LENGTH);
    float factor = 1 / MAX(scale, 1e-20F); // below that, squares underflow
    for (int i = 0; i < count; i++)
        codes[i] = (int16_t)float_bits(values[i] * factor + 0x1.8p23F);
    return MAX(1e-20F, scale);
}
