// AVX2 with AVX-VNNI: Alder Lake and later.
#define KERNELS avx_vnni_kernels
#define SIGNED_BYTES false
#define DOT_QUADS
#define DOT_INT16

#include "backend/cpu/isa/x86_256.h"

ALWAYS_INLINE ints dot_quads(ints sums, words weights, words inputs) {
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights, (__m256i)inputs);
}

ALWAYS_INLINE ints dot_int16(ints sums, words weights, words inputs) {
    return (ints)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)weights, (__m256i)inputs);
}

#include "backend/cpu/kernel/all.h"
