// NEON with dotprod: Cortex-A76, Neoverse N1, Apple M1 and later.
#define KERNELS neon_dotprod_kernels

#include "backend/cpu/isa/arm_dot.h"

ALWAYS_INLINE void dot_group(variant kind, weight_group group, const input_block *inputs,
                             tile_sums sums[]) {
    UNROLL for (int t = 0; t < kind.tokens; t++) dot_token(kind, group, &inputs[t], sums[t]);
}

#include "backend/cpu/kernel/all.h"
