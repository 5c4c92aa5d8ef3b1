// AVX-512 with VNNI and BF16, tuned for Zen 4 and later. These have adders to spare for paired
// products, and multiply bf16 twice as fast as f32.
#define KERNELS avx512_zen_kernels
#define PAIRS true
#define DOT_BF16

#include "backend/cpu/isa/x86_512.h"

ALWAYS_INLINE floats dot_bf16(floats sums, floats weights, floats inputs) {
    return _mm512_dpbf16_ps(sums, (__m512bh)weights, (__m512bh)inputs);
}

#include "backend/cpu/kernel/all.h"
