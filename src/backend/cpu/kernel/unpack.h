// Reads a strip's packed weights (see ../layout.h) as vectors.
#pragma once

#include "backend/cpu/kernel/vector.h"

// What a kernel is compiled for. Every field is a constant once the kernel is inlined.
typedef struct variant {
    layout shape;
    int tokens;
    bool expanded; // weights come from an expanded_group, not straight from the strip
    bool paired;
} variant;

// A group of weights, unpacked into the L1 cache to serve many tokens.
typedef struct expanded_group {
    floats scales[STRIP_VECTORS];
    floats mins[STRIP_VECTORS];
    ints starts[STRIP_VECTORS]; // cancels the part of paired products that only weights make
    words quads[CHUNK_QUADS][STRIP_VECTORS];
} expanded_group;

// Where to find one group of weights.
typedef struct weight_group {
    const expanded_group *expanded;
    const uint8_t *block;
    const uint8_t *levels;
    int chunk;
    int half; // of the chunk, when groups have 16 columns
} weight_group;

ALWAYS_INLINE int group_index(layout shape, weight_group group) {
    return group.chunk * (CHUNK_COLUMNS / shape.group) + group.half;
}

ALWAYS_INLINE const uint8_t *chunk_of(layout shape, weight_group group) {
    return group.block +
           (block_header_bytes(shape) + group.chunk * chunk_bytes(shape)) * STRIP_ROWS;
}

// A quad's bits from one plane, moved up to bit `to` of each byte.
ALWAYS_INLINE words unpack_plane(const uint8_t *plane, int bits, int quad, int to) {
    words word = load_words(plane + quad * bits / 8 * 4 * STRIP_ROWS);
    int from = quad * bits % 8;
    word = from > to ? word >> (from - to) : word << (to - from);
    return word & (((1U << bits) - 1) << to) * 0x01010101U;
}

ALWAYS_INLINE words weight_quad(variant kind, weight_group group, int quad, int vector) {
    if (kind.expanded)
        return group.expanded->quads[quad][vector];
    layout shape = kind.shape;
    const uint8_t *planes =
        chunk_of(shape, group) + chunk_header_bytes(shape) * STRIP_ROWS + vector * sizeof(words);
    int low = low_plane_bits(shape.bits);
    quad += group.half * CHUNK_QUADS / 2;
    words codes = unpack_plane(planes, low, quad, 0);
    if (shape.bits > low)
        codes |= unpack_plane(planes + low * 4 * STRIP_ROWS, shape.bits - low, quad, low);
    return shape.has_levels ? look_up(group.levels, codes) : codes;
}

// The group's scale or, with `min`, its min. A product of an f16 and a byte is exact in an f32.
ALWAYS_INLINE floats weight_factor(variant kind, weight_group group, bool min, int vector) {
    if (kind.expanded)
        return min ? group.expanded->mins[vector] : group.expanded->scales[vector];
    layout shape = kind.shape;
    int half_at = 2 * (min * STRIP_ROWS + vector * LANES);
    if (!shape.nested) {
        const uint8_t *halves = chunk_of(shape, group) + half_at;
        return shape.bf16_scale ? load_bf16(halves) : load_f16(halves);
    }
    int row = scale_bytes(shape) + group_index(shape, group);
    if (min && !has_nibble_factors(shape))
        row += BLOCK_COLUMNS / shape.group;
    ints factors = load_i8(group.block + row * STRIP_ROWS + vector * LANES);
    if (has_nibble_factors(shape))
        factors = (min ? factors >> 4 : factors) & 15;
    return load_f16(group.block + half_at) * to_floats(factors);
}
