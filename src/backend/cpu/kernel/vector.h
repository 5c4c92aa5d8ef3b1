// The vector types that the kernels are written in, and what an instruction set must supply.
//
// A file in ../isa defines LANES and the tile sizes, includes this header, defines the functions
// declared here, and then includes all.h to compile the kernels with them.
#pragma once

#include "backend/cpu/kernels.h"

// PAIRS is cpu_kernels.pairs.
#ifndef PAIRS
#define PAIRS false
#endif

// Tiles live in registers only if their loops are unrolled. Sanitized and emulated builds, which
// would take minutes to compile, leave them rolled, and have one copy of a kernel for all layouts.
#if defined(BRISK_ROLLED)
#define FOR_EACH_LAYOUT static __attribute__((noinline))
#else
#define FOR_EACH_LAYOUT ALWAYS_INLINE
#endif
#if defined(BRISK_ROLLED)
#define UNROLL
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define KEEP_ROLLED _Pragma("GCC unroll 1")

enum { STRIP_VECTORS = 2, STRIP_ROWS = STRIP_VECTORS * LANES };
enum { CACHE_LINE = 64 };

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint8_t bytes __attribute__((vector_size(4 * LANES)));

// a * b + c, rounded once.
ALWAYS_INLINE floats fused(floats a, floats b, floats c);
// b if it is a NaN.
ALWAYS_INLINE floats larger(floats a, floats b);
// Each reads or writes LANES items.
ALWAYS_INLINE floats load_f16(const void *halves);
ALWAYS_INLINE void store_f16(void *halves, floats values);
ALWAYS_INLINE words load_u16(const void *items);
ALWAYS_INLINE ints load_i8(const void *items);
// Replaces each byte, which is below 16, with that entry of the table.
ALWAYS_INLINE words look_up(const uint8_t table[16], words indexes);

ALWAYS_INLINE floats splat(float value) {
    return value - (floats){0};
}

ALWAYS_INLINE floats to_floats(ints values) {
    return __builtin_convertvector(values, floats);
}

ALWAYS_INLINE words load_words(const void *items) {
    words loaded;
    memcpy(&loaded, items, sizeof loaded);
    return loaded;
}

ALWAYS_INLINE floats load_floats(const void *items) {
    return (floats)load_words(items);
}

ALWAYS_INLINE floats load_bf16(const void *halves) {
    return (floats)(load_u16(halves) << 16);
}

ALWAYS_INLINE void store_floats(float *items, floats values) {
    memcpy(items, &values, sizeof values);
}

// Four bytes, in every lane.
ALWAYS_INLINE words splat_word(const void *item) {
    uint32_t word;
    memcpy(&word, item, sizeof word);
    return word + (words){0};
}

// A NaN stays one.
ALWAYS_INLINE floats clamp(floats x, float limit) {
    return -larger(splat(-limit), -larger(splat(-limit), x));
}

// exp(x) for |x| <= 80, within two units in the last place.
ALWAYS_INLINE floats exponential(floats x) {
    const float to_integer = 0x1.8p23F; // adding it leaves the nearest integer in the low bits
    floats shifted = fused(x, splat(1.44269504F), splat(to_integer));
    floats doublings = shifted - to_integer;
    floats rest = fused(doublings, splat(-0.693359375F), x); // ln 2, in two parts
    rest = fused(doublings, splat(2.12194440e-4F), rest);
    floats series = fused(splat(1.0F / 720), rest, splat(1.0F / 120));
    series = fused(series, rest, splat(1.0F / 24));
    series = fused(series, rest, splat(1.0F / 6));
    series = fused(series, rest, splat(0.5F));
    series = fused(series, rest, splat(1));
    series = fused(series, rest, splat(1));
    return series * (floats)(((words)shifted + 127) << 23);
}

// Sums across lanes keep MAX_LANES running totals whatever the vector width, so that every
// instruction set adds in the same order.
enum { WIDE_VECTORS = MAX_LANES / LANES };

ALWAYS_INLINE float sum_lanes(const floats totals[WIDE_VECTORS]) {
    typedef float four __attribute__((vector_size(16)));
    four quarters[4];
    memcpy(quarters, totals, sizeof quarters);
    four sums = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

ALWAYS_INLINE void prefetch(const uint8_t *from, int size) {
    UNROLL for (int at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(from + at);
}

// Into the L2 cache, for what is needed kilobytes from now.
ALWAYS_INLINE void prefetch_far(const uint8_t *from, int size) {
    UNROLL for (int at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(from + at, 0, 2);
}

// Rows pass between cores from one op to the next, so writing one first has to fetch it.
ALWAYS_INLINE void prefetch_to_write(const void *from, int size) {
    UNROLL for (int at = 0; at < size; at += CACHE_LINE)
        __builtin_prefetch((const char *)from + at, 1);
}
