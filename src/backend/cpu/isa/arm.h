// What the 64-bit Arm instruction sets share.
#pragma once

#define LANES 4
#define TILE_TOKENS 4
#define DIRECT_TOKENS 4
#define FLOAT_TOKENS 8
#define ATTEND_VECTORS 4
#define SIGNED_BYTES true

#include <arm_neon.h>

#include "backend/cpu/kernel/vector.h"

ALWAYS_INLINE floats fused(floats a, floats b, floats c) {
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

ALWAYS_INLINE floats larger(floats a, floats b) {
    return (floats)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}

ALWAYS_INLINE floats load_f16(const void *halves) {
    return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(halves)));
}

ALWAYS_INLINE void store_f16(void *halves, floats values) {
    vst1_u8(halves, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)values)));
}

ALWAYS_INLINE words load_u16(const void *items) {
    return (words)vmovl_u16(vreinterpret_u16_u8(vld1_u8(items)));
}

ALWAYS_INLINE ints load_i8(const void *items) {
    uint32_t four;
    memcpy(&four, items, sizeof four);
    return (ints)vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u32(vdup_n_u32(four)))));
}

ALWAYS_INLINE words look_up(const uint8_t table[16], words indexes) {
    return (words)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indexes);
}
