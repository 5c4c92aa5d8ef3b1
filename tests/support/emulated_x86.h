// The x86 intrinsics through SIMDe, for checking kernel sets that this CPU lacks. Emulation finds
// wrong results; it says nothing about speed.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

// Older SIMDe releases lack these, so they are built from their 256-bit halves.

typedef union emulated_halves {
    simde__m512i whole;
    simde__m512 whole_floats;
    simde__m256i half[2];
    simde__m256 half_floats[2];
    simde__m128i quarter[4];
} emulated_halves;

static inline simde__m512 emulated_cvtph_ps(simde__m256i halves) {
    emulated_halves in = {.half = {halves}};
    return (emulated_halves){
        .half_floats = {simde_mm256_cvtph_ps(in.quarter[0]), simde_mm256_cvtph_ps(in.quarter[1])}}
        .whole_floats;
}

static inline simde__m256i emulated_cvtps_ph(simde__m512 values) {
    emulated_halves in = {.whole_floats = values};
    return simde_mm256_set_m128i(simde_mm256_cvtps_ph(in.half_floats[1], 0),
                                 simde_mm256_cvtps_ph(in.half_floats[0], 0));
}

static inline simde__m512i emulated_cvtepu16_epi32(simde__m256i items) {
    emulated_halves in = {.half = {items}};
    return (emulated_halves){.half = {simde_mm256_cvtepu16_epi32(in.quarter[0]),
                                      simde_mm256_cvtepu16_epi32(in.quarter[1])}}
        .whole;
}

static inline simde__m512i emulated_cvtepi8_epi32(simde__m128i items) {
    return (emulated_halves){.half = {simde_mm256_cvtepi8_epi32(items),
                                      simde_mm256_cvtepi8_epi32(simde_mm_srli_si128(items, 8))}}
        .whole;
}

// Each lane holds two bf16 values, and the high ones are multiplied first.
static inline simde__m512 emulated_dpbf16_ps(simde__m512 sums, simde__m512i a, simde__m512i b) {
    simde__m512i high = simde_mm512_set1_epi32(-65536);
    sums = simde_mm512_fmadd_ps((simde__m512)(a & high), (simde__m512)(b & high), sums);
    return simde_mm512_fmadd_ps((simde__m512)simde_mm512_slli_epi32(a, 16),
                                (simde__m512)simde_mm512_slli_epi32(b, 16), sums);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the intrinsics' own names
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#undef _mm512_dpwssd_epi32
#undef _mm512_dpbf16_ps
#define __m512bh simde__m512i
#define _mm512_dpbf16_ps emulated_dpbf16_ps
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph(values, rounding) emulated_cvtps_ph(values)
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32(sums, a, b)                                                        \
    simde_mm256_add_epi32(sums, simde_mm256_madd_epi16(a, b))
#define _mm512_dpwssd_epi32(sums, a, b) simde_mm512_add_epi32(sums, simde_mm512_madd_epi16(a, b))
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
