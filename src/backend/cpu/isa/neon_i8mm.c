// NEON with i8mm: Neoverse V1 and N2, Apple M2 and later.
#define KERNELS neon_i8mm_kernels

#include "backend/cpu/isa/arm_dot.h"

// One instruction multiplies eight columns of two rows by those of two tokens. Zipping two quads
// gives its rows, and its sums come as row 0 by both tokens, then row 1 by both.
ALWAYS_INLINE void dot_two_tokens(variant kind, weight_group group, const input_block *inputs,
                                  int vector, tile_sums sums[]) {
    int32x4_t first = (int32x4_t)sums[0][vector], second = (int32x4_t)sums[1][vector];
    int32x4_t low_rows = vzip1q_s32(first, second), high_rows = vzip2q_s32(first, second);
    UNROLL for (int q = 0; q < kind.shape.group / 4; q += 2) {
        int8x16_t x = vcombine_s8(vld1_s8(input_quad(kind, group, &inputs[0], q)),
                                  vld1_s8(input_quad(kind, group, &inputs[1], q)));
        int32x4_t left = (int32x4_t)weight_quad(kind, group, q, vector);
        int32x4_t right = (int32x4_t)weight_quad(kind, group, q + 1, vector);
        low_rows = vmmlaq_s32(low_rows, (int8x16_t)vzip1q_s32(left, right), x);
        high_rows = vmmlaq_s32(high_rows, (int8x16_t)vzip2q_s32(left, right), x);
    }
    sums[0][vector] = (ints)vuzp1q_s32(low_rows, high_rows);
    sums[1][vector] = (ints)vuzp2q_s32(low_rows, high_rows);
}

ALWAYS_INLINE void dot_group(variant kind, weight_group group, const input_block *inputs,
                             tile_sums sums[]) {
    UNROLL for (int t = 0; t + 1 < kind.tokens; t += 2) {
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            dot_two_tokens(kind, group, &inputs[t], v, &sums[t]);
        }
    }
    if (kind.tokens % 2)
        dot_token(kind, group, &inputs[kind.tokens - 1], sums[kind.tokens - 1]);
}

#include "backend/cpu/kernel/all.h"
