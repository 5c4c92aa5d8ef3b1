// Helpers that all the kernels share.
#pragma once

#include "backend/cuda/kernel/device.cuh"

#define LOG2_E 1.44269504F
#define NO_SCORE (-__builtin_inff())

DEVICE int lane_index(void) {
    return (int)(thread_index() % WARP_LANES);
}

DEVICE int warp_index(void) {
    return (int)(thread_index() / WARP_LANES);
}

DEVICE float float_of(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

DEVICE uint32_t bits_of(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

// Ignores a NaN.
DEVICE float larger(float a, float b) {
    return __builtin_fmaxf(a, b);
}

DEVICE float smaller(float a, float b) {
    return __builtin_fminf(a, b);
}

DEVICE float exponential(float x) {
    return power_of_two(x * LOG2_E);
}

DEVICE four_floats load_floats(const void *at) {
    return *(const four_floats *)at;
}

DEVICE four_words load_words(const void *at) {
    return *(const four_words *)at;
}

DEVICE float peak_of(four_floats x) {
    return larger(larger(__builtin_fabsf(x[0]), __builtin_fabsf(x[1])),
                  larger(__builtin_fabsf(x[2]), __builtin_fabsf(x[3])));
}

DEVICE float sum_of(four_floats x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}

// What brings values with this peak to at most `limit`.
DEVICE float factor_to(float limit, float peak) {
    return divide(limit, larger(peak, 1e-30F));
}

// The nearest integer, in the low bits.
DEVICE uint32_t rounded(float value) {
    return bits_of(value + 0x1.8p23F);
}

// Exact, and far faster than a conversion instruction.
DEVICE float byte_minus(uint32_t word, int index, float subtrahend) {
    return float_of(permute(word, bits_of(0x1p23F), 0x7440 + index)) - (0x1p23F + subtrahend);
}

DEVICE float signed_byte(uint32_t word, int index) {
    return byte_minus(word ^ 0x80808080, index, 128);
}

// Over each run of `lanes` neighbours, a power of two.
DEVICE float sum_across(float value, int lanes) {
    UNROLL for (int mask = 1; mask < lanes; mask *= 2) value += shuffle_xor(value, mask);
    return value;
}

DEVICE float largest_across(float value, int lanes) {
    UNROLL for (int mask = 1; mask < lanes; mask *= 2) {
        value = larger(value, shuffle_xor(value, mask));
    }
    return value;
}

// Once in a kernel, by all of the block's threads. It is a barrier too.
DEVICE float sum_across_block(float value) {
    SHARED float sums[ROW_THREADS / WARP_LANES];
    value = sum_across(value, WARP_LANES);
    if (lane_index() == 0)
        sums[warp_index()] = value;
    sync_block();
    float sum = 0;
    KEEP_ROLLED for (unsigned warp = 0; warp < thread_count() / WARP_LANES; warp++) {
        sum += sums[warp];
    }
    return sum;
}

DEVICE float norm_factor(float squares, int count, float epsilon) {
    return inverse_root(divide(squares, (float)count) + epsilon);
}

// Adds the product of a 16 x 32 and a 32 x 8 matrix of halves. With g = lane / 4 and t = lane % 4,
// a lane holds items 8t to 8t + 7 of row g (upper), of row g + 8 (lower) and of column g. It gets
// columns 2t and 2t + 1 of row g, and then of row g + 8.
//
// The instructions number the 32 items otherwise, but in the same way for both operands. So each
// operand is one aligned load, and nothing passes through shared memory.
DEVICE four_floats multiply_chunk(four_floats sums, four_words upper, four_words lower,
                                  four_words column) {
    UNROLL for (int i = 0; i < 4; i += 2) {
        if (HAS_MMA_16) {
            sums = mma_16(sums, (four_words){upper[i], lower[i], upper[i + 1], lower[i + 1]},
                          column[i], column[i + 1]);
        } else {
            sums = mma_8(sums, upper[i], lower[i], column[i]);
            sums = mma_8(sums, upper[i + 1], lower[i + 1], column[i + 1]);
        }
    }
    return sums;
}
