// What the two AVX-512 kernel sets share.
#pragma once

#define LANES 16
#define TILE_TOKENS 4
#define DIRECT_TOKENS 4
#define FLOAT_TOKENS 12
#define ATTEND_VECTORS 4
#define SIGNED_BYTES false
#define DOT_QUADS
#define DOT_INT16

#include "backend/cpu/isa/x86.h"

ALWAYS_INLINE floats fused(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

ALWAYS_INLINE floats larger(floats a, floats b) {
    return _mm512_max_ps(a, b);
}

ALWAYS_INLINE floats load_f16(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

ALWAYS_INLINE void store_f16(void *halves, floats values) {
    _mm256_storeu_si256(halves, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

ALWAYS_INLINE words load_u16(const void *items) {
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(items));
}

ALWAYS_INLINE ints load_i8(const void *items) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(items));
}

ALWAYS_INLINE words look_up(const uint8_t table[16], words indexes) {
    __m512i tables = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (words)_mm512_shuffle_epi8(tables, (__m512i)indexes);
}

ALWAYS_INLINE ints dot_quads(ints sums, words weights, words inputs) {
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)inputs);
}

ALWAYS_INLINE ints dot_int16(ints sums, words weights, words inputs) {
    return (ints)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)weights, (__m512i)inputs);
}
