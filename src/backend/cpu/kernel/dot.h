// The integer dot products of one group of weights with a few tokens' codes. They are exact, so
// each instruction set may take its own route to them. One of these is defined first:
//
// DOT_QUADS: dot_quads(sums, weights, inputs) adds four products to each lane.
// DOT_PAIRS: dot_pairs(weights, inputs) adds two products in each 16-bit half of a lane, widen
//            adds the halves, and apply_signs(values, signs) negates bytes.
// DOT_OWN:   the instruction set defines dot_group itself.
#pragma once

#include "backend/cpu/kernel/unpack.h"

typedef ints tile_sums[STRIP_VECTORS];

ALWAYS_INLINE const int8_t *input_quad(variant kind, weight_group group, const input_block *input,
                                       int quad) {
    return input->codes + group_index(kind.shape, group) * kind.shape.group + 4 * quad;
}

#if defined(DOT_QUADS)

// Paired products (Winograd, 1968). With weights u, v and inputs x, y,
//     (u + y)(v + x) = ux + vy + uv + xy,
// where uv is the same for every token and xy for every row. So two additions stand in for one of
// two multiplications, which wins on CPUs whose vector adders would otherwise idle. The
// instruction wants one factor unsigned and one signed: prepare raises y by `limit` and lowers x
// by 128 - limit, and picks limit so that neither factor can overflow its byte.
ALWAYS_INLINE ints dot_paired(ints sums, words u, words v, words x, words y) {
    return dot_quads(sums, (words)((bytes)u + (bytes)y), (words)((bytes)v + (bytes)x));
}

// What paired products give for inputs of zero, negated.
ALWAYS_INLINE ints paired_start(const expanded_group *group, int limit, int vector) {
    words x = (words)((uint8_t)(limit - 128) + (bytes){0});
    words y = (words)((uint8_t)limit + (bytes){0});
    int pairs = PAIRED_QUADS / 2;
    ints sums = {0};
    UNROLL for (int q = 0; q < pairs; q++) {
        sums = dot_paired(sums, group->quads[q][vector], group->quads[pairs + q][vector], x, y);
    }
    return -sums;
}

ALWAYS_INLINE void dot_two_quads(variant kind, weight_group group, const input_block *inputs,
                                 int first, int second, tile_sums sums[]) {
    UNROLL for (int t = 0; t < kind.tokens; t++) {
        words x = splat_word(input_quad(kind, group, &inputs[t], first));
        words y = splat_word(input_quad(kind, group, &inputs[t], second));
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            sums[t][v] = dot_paired(sums[t][v], weight_quad(kind, group, first, v),
                                    weight_quad(kind, group, second, v), x, y);
        }
    }
}

ALWAYS_INLINE void dot_one_quad(variant kind, weight_group group, const input_block *inputs,
                                int quad, tile_sums sums[]) {
    UNROLL for (int t = 0; t < kind.tokens; t++) {
        words x = splat_word(input_quad(kind, group, &inputs[t], quad));
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            sums[t][v] = dot_quads(sums[t][v], weight_quad(kind, group, quad, v), x);
        }
    }
}

ALWAYS_INLINE void dot_group(variant kind, weight_group group, const input_block *inputs,
                             tile_sums sums[]) {
    int pairs = kind.paired ? PAIRED_QUADS / 2 : 0;
    int singles = kind.shape.group / 4 - 2 * pairs;
    UNROLL for (int q = 0; q < CHUNK_QUADS; q++) {
        if (q < pairs)
            dot_two_quads(kind, group, inputs, q, pairs + q, sums);
        if (q < singles)
            dot_one_quad(kind, group, inputs, 2 * pairs + q, sums);
    }
}

#elif defined(DOT_PAIRS)

// Sums stay in 16 bits for as many quads as cannot overflow them.
ALWAYS_INLINE void dot_group(variant kind, weight_group group, const input_block *inputs,
                             tile_sums sums[]) {
    int reach = kind.shape.reach, quads = kind.shape.group / 4;
    int run = MIN(MAX(128 / (reach + 1), 1), quads);
    tile_sums narrow[TILE_TOKENS] = {0};
    UNROLL for (int q = 0; q < quads; q++) {
        UNROLL for (int t = 0; t < kind.tokens; t++) {
            words x = splat_word(input_quad(kind, group, &inputs[t], q));
            UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
                words w = weight_quad(kind, group, q, v);
                // Two products of full bytes would saturate; a magnitude is at most 128.
                shorts pairs = reach == 255 ? dot_pairs(apply_signs(w, w), apply_signs(x, w))
                                            : dot_pairs(w, x);
                narrow[t][v] = pin((ints)(q % run ? (shorts)narrow[t][v] + pairs : pairs));
                if ((q + 1) % run == 0)
                    sums[t][v] = pin(sums[t][v] + widen((shorts)narrow[t][v]));
            }
        }
    }
}

#endif
