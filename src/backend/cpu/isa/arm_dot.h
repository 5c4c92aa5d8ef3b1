// Dot products with the dotprod extension, which picks each input quad out of a register.
#pragma once

#define DOT_OWN

#include "backend/cpu/isa/arm.h"
#include "backend/cpu/kernel/dot.h"

ALWAYS_INLINE void dot_token(variant kind, weight_group group, const input_block *input,
                             tile_sums sums) {
    UNROLL for (int q = 0; q < kind.shape.group / 4; q += 4) {
        int8x16_t x = vld1q_s8(input_quad(kind, group, input, q));
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            int32x4_t sum = (int32x4_t)sums[v];
            sum = vdotq_laneq_s32(sum, (int8x16_t)weight_quad(kind, group, q, v), x, 0);
            sum = vdotq_laneq_s32(sum, (int8x16_t)weight_quad(kind, group, q + 1, v), x, 1);
            sum = vdotq_laneq_s32(sum, (int8x16_t)weight_quad(kind, group, q + 2, v), x, 2);
            sum = vdotq_laneq_s32(sum, (int8x16_t)weight_quad(kind, group, q + 3, v), x, 3);
            sums[v] = (ints)sum;
        }
    }
}
