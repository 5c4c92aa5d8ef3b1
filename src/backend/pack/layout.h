// How weights lie in memory for the kernels.
//
// A matrix is cut into strips: of two vectors' worth of rows, or 32 on a GPU. Within a strip the
// rows are interleaved, so that a vector lane is one output row and every sum runs along the
// columns in one fixed order. A strip is a series of blocks of 256 columns, and a block a series of
// chunks of 32. With R rows to a strip:
//
//     nested block:  f16 scale[R], f16 min[R], then eight chunks
//     nested chunk:  for each group i8 scale[R], i8 min[R]; then u32 word[bits][R]
//     flat chunk:    f16 scale[R], f16 min[R], u32 word[bits][R]
//     floats:        value[columns][R]
//     int16 block:   i16 code[columns / 2][R][2], f32 scale[R]
//
// The mins are there only if the layout has them. A chunk's words hold its eight quads, a quad
// being the codes of four consecutive columns, one in each byte. A code is cut into a low and a
// high plane; a plane of n bits puts quad q in its word q * n / 8, at bit q * n % 8 of each byte.
//
// Everything lies in the order in which the kernels first read it. A hardware prefetcher that sees
// a step back gives up, which costs half of the memory bandwidth.
#pragma once

#include "base/util.h"

enum {
    BLOCK_COLUMNS = 256,
    CHUNK_COLUMNS = 32,
    CHUNK_QUADS = 8,
    BLOCK_CHUNKS = BLOCK_COLUMNS / CHUNK_COLUMNS,
    BLOCK_MAX_GROUPS = 16,
};

typedef struct layout {
    int bits;
    int group; // columns that share a weight scale
    int reach; // no weight, as the kernels multiply it, is larger
    int span;  // columns that share an input scale
    bool nested;
    bool has_min;
    bool has_levels;
    bool bf16_scale;
} layout;

// Kernels are compiled once for each line, with its fields as constants. A format takes the first
// line that fits. Spans are as long as keeps the inputs' rounding small beside the weights' own.
// clang-format off
#define QUANTISED_LAYOUTS(X)                                                                       \
    X(flat4,          4, 32,  15,  32, .nested = false)                                            \
    X(flat4_min,      4, 32,  15,  32, .has_min = true)                                            \
    X(flat4_levels,   4, 32, 255,  32, .has_levels = true)                                         \
    X(flat4_mx,       4, 32,  31,  32, .has_levels = true, .bf16_scale = true)                     \
    X(flat5,          5, 32,  31,  32, .nested = false)                                            \
    X(flat5_min,      5, 32,  31,  32, .has_min = true)                                            \
    X(flat8,          8, 32, 255,  32, .nested = false)                                            \
    X(nested2,        2, 16,  15, 256, .nested = true, .has_min = true)                            \
    X(nested3,        3, 16,  15, 256, .nested = true)                                             \
    X(nested3_levels, 3, 32, 127, 256, .nested = true, .has_levels = true)                         \
    X(nested3_fine,   3, 16, 127, 256, .nested = true, .has_levels = true)                         \
    X(nested4,        4, 32,  15, 256, .nested = true, .has_min = true)                            \
    X(nested4_near,   4, 32,  31, 256, .nested = true, .has_levels = true)                         \
    X(nested4_mid,    4, 32,  63, 256, .nested = true, .has_levels = true)                         \
    X(nested4_far,    4, 32, 255, 256, .nested = true, .has_levels = true)                         \
    X(nested5,        5, 32,  31, 128, .nested = true, .has_min = true)                            \
    X(nested6,        6, 16,  63, 256, .nested = true)
// clang-format on

typedef enum layout_id {
#define LAYOUT_ID(name, ...) LAYOUT_##name,
    QUANTISED_LAYOUTS(LAYOUT_ID)
#undef LAYOUT_ID
        LAYOUT_F16,
    LAYOUT_BF16,
    LAYOUT_F32,
    LAYOUT_BF16_PAIRS,  // as F32, with two columns in each value
    LAYOUT_INT16_PAIRS, // the one that rounds: see int16.h
    LAYOUT_F16_PAIRS,
    LAYOUT_COUNT,
    QUANTISED_LAYOUT_COUNT = LAYOUT_F16,
} layout_id;

#define LAYOUT_OF(code_bits, group_columns, weight_reach, input_span, ...)                         \
    {                                                                                              \
        .bits = (code_bits), .group = (group_columns), .reach = (weight_reach),                    \
        .span = (input_span), __VA_ARGS__                                                          \
    }

// All zero for the float layouts.
ALWAYS_INLINE layout layout_of(layout_id id) {
    switch (id) {
#define LAYOUT_CASE(name, ...)                                                                     \
    case LAYOUT_##name:                                                                            \
        return (layout)LAYOUT_OF(__VA_ARGS__);
        QUANTISED_LAYOUTS(LAYOUT_CASE)
#undef LAYOUT_CASE
    default:
        return (layout){0};
    }
}

// Paired products (cpu/kernel/dot.h) need room in a byte for a weight plus an input, and gain
// nothing on short groups.
ALWAYS_INLINE bool can_pair(layout shape) {
    return shape.group == CHUNK_COLUMNS && shape.reach < 255;
}

ALWAYS_INLINE int low_plane_bits(int bits) {
    return bits == 8 ? 8 : bits >= 4 ? 4 : 2;
}

// Which of a chunk's words holds that plane of a quad. Each high word leads the low words that it
// completes.
ALWAYS_INLINE int plane_word(int bits, bool high, int quad) {
    int low_bits = low_plane_bits(bits), high_bits = bits - low_bits;
    int high_word = quad * high_bits / 8;
    if (high)
        return high_word * (1 + low_bits / high_bits);
    return quad * low_bits / 8 + (high_bits ? high_word + 1 : 0);
}

// Whether a group's scale and min are the low and the high half of one byte.
ALWAYS_INLINE bool has_nibble_factors(layout shape) {
    return shape.bits == 2;
}

// Sizes are in bytes for each row of the strip.

ALWAYS_INLINE int scale_bytes(layout shape) {
    return shape.has_min ? 4 : 2;
}

ALWAYS_INLINE int group_factor_bytes(layout shape) {
    return shape.has_min && !has_nibble_factors(shape) ? 2 : 1;
}

ALWAYS_INLINE int block_header_bytes(layout shape) {
    return shape.nested ? scale_bytes(shape) : 0;
}

ALWAYS_INLINE int chunk_header_bytes(layout shape) {
    return shape.nested ? CHUNK_COLUMNS / shape.group * group_factor_bytes(shape)
                        : scale_bytes(shape);
}

ALWAYS_INLINE int chunk_bytes(layout shape) {
    return chunk_header_bytes(shape) + 4 * shape.bits;
}

ALWAYS_INLINE int block_bytes(layout shape) {
    return block_header_bytes(shape) + BLOCK_CHUNKS * chunk_bytes(shape);
}
