// What the two 256-bit x86 instruction sets share.
#pragma once

#define LANES 8
#define TILE_TOKENS 3
#define DIRECT_TOKENS 2
#define FLOAT_TOKENS 6
#define ATTEND_VECTORS 2

#include "backend/cpu/isa/x86.h"

ALWAYS_INLINE floats fused(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

ALWAYS_INLINE floats larger(floats a, floats b) {
    return _mm256_max_ps(a, b);
}

ALWAYS_INLINE floats load_f16(const void *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128(halves));
}

ALWAYS_INLINE void store_f16(void *halves, floats values) {
    _mm_storeu_si128(halves, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE words load_u16(const void *items) {
    return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128(items));
}

ALWAYS_INLINE ints load_i8(const void *items) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(items));
}

ALWAYS_INLINE words look_up(const uint8_t table[16], words indexes) {
    __m256i tables = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (words)_mm256_shuffle_epi8(tables, (__m256i)indexes);
}
