// AVX2 with FMA and F16C: Haswell, Zen and later.
#define KERNELS avx2_kernels
#define SIGNED_BYTES true
#define DOT_PAIRS
#define DOT_INT16

#include "backend/cpu/isa/x86_256.h"

ALWAYS_INLINE shorts dot_pairs(words weights, words inputs) {
    return (shorts)_mm256_maddubs_epi16((__m256i)weights, (__m256i)inputs);
}

ALWAYS_INLINE ints widen(shorts pairs) {
    return (ints)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1));
}

ALWAYS_INLINE words apply_signs(words values, words signs) {
    return (words)_mm256_sign_epi8((__m256i)values, (__m256i)signs);
}

ALWAYS_INLINE ints dot_int16(ints sums, words weights, words inputs) {
    return pin(sums + (ints)_mm256_madd_epi16((__m256i)weights, (__m256i)inputs));
}

#include "backend/cpu/kernel/all.h"
