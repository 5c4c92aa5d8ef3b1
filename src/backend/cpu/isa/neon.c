// Armv8.0 NEON, which has no dot product: Cortex-A53 and A72.
#define KERNELS neon_kernels
#define DOT_QUADS

#include "backend/cpu/isa/arm.h"

// Inputs never reach -128, so two products fit 16 bits.
ALWAYS_INLINE ints dot_quads(ints sums, words weights, words inputs) {
    int8x16_t w = (int8x16_t)weights, x = (int8x16_t)inputs;
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x));
    return (ints)vpadalq_s16((int32x4_t)sums, pairs);
}

#include "backend/cpu/kernel/all.h"
