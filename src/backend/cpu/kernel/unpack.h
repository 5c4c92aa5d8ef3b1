// Reads a strip's packed weights (see backend/pack/layout.h) as vectors.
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
    bool prefetches;
    ptrdiff_t lead; // how far ahead of each read to prefetch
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

// One plane of a quad's codes, in its place in each byte.
ALWAYS_INLINE words unpack_plane(layout shape, weight_group group, bool high, int quad,
                                 int vector) {
    int to = high ? low_plane_bits(shape.bits) : 0;
    int bits = high ? shape.bits - to : low_plane_bits(shape.bits), from = quad * bits % 8;
    int row = chunk_header_bytes(shape) + 4 * plane_word(shape.bits, high, quad);
    const uint8_t *at = chunk_of(shape, group) + row * STRIP_ROWS + vector * sizeof(words);
    // Spread among the reads like this, prefetches cost far less than in a burst.
    if (group.prefetches && from == 0 && vector * sizeof(words) % CACHE_LINE == 0)
        __builtin_prefetch(at + group.lead);
    words word = load_words(at);
    word = from > to ? word >> (from - to) : word << (to - from);
    return word & (((1U << bits) - 1) << to) * 0x01010101U;
}

ALWAYS_INLINE words weight_quad(variant kind, weight_group group, int quad, int vector) {
    if (kind.expanded)
        return group.expanded->quads[quad][vector];
    layout shape = kind.shape;
    quad += group.half * CHUNK_QUADS / 2;
    words codes = {0};
    if (shape.bits > low_plane_bits(shape.bits))
        codes = unpack_plane(shape, group, true, quad, vector);
    codes |= unpack_plane(shape, group, false, quad, vector);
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
    int row = group.half * group_factor_bytes(shape) + (min && !has_nibble_factors(shape));
    ints factors = load_i8(chunk_of(shape, group) + row * STRIP_ROWS + vector * LANES);
    if (has_nibble_factors(shape))
        factors = (min ? factors >> 4 : factors) & 15;
    return load_f16(group.block + half_at) * to_floats(factors);
}
