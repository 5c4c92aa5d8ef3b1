// What kernel/device.cuh gives on a GPU, for the host, as the PTX ISA defines each instruction.
#pragma once

#include <math.h>

#include "base/half.h"
#include "simt.h"

#define DEVICE static inline
#define SHARED static __attribute__((aligned(16))) // one block runs at a time
#define UNROLL
#define UNROLL_BY_2
#define UNROLL_BY_8
#define KEEP_ROLLED
#define HAS_MMA_16 (simt.capability >= 80)

#define KERNEL(name, job_type, most_threads)                                                       \
    static void name##_body(job_type job);                                                         \
    static void name##_run(const void *job) {                                                      \
        name##_body(*(const job_type *)job);                                                       \
    }                                                                                              \
    __attribute__((constructor)) static void name##_add(void) {                                    \
        static simt_kernel kernel = {#name, sizeof(job_type), most_threads, name##_run};           \
        kernel.next = simt_kernels;                                                                \
        simt_kernels = &kernel;                                                                    \
    }                                                                                              \
    static void name##_body(const job_type job)

typedef uint32_t four_words __attribute__((vector_size(16)));
typedef float four_floats __attribute__((vector_size(16)));

DEVICE unsigned thread_index(void) {
    return simt.thread;
}

DEVICE unsigned thread_count(void) {
    return simt.threads;
}

DEVICE unsigned block_x(void) {
    return simt.x;
}

DEVICE unsigned block_y(void) {
    return simt.y;
}

DEVICE void sync_block(void) {
    simt_sync_block();
}

DEVICE void sync_warp(void) {
    simt_exchange((simt_offer){{0}});
}

DEVICE uint32_t shuffle(uint32_t value, int lane) {
    return simt_exchange((simt_offer){{value}})[lane % WARP_LANES].words[0];
}

DEVICE float shuffle_xor(float value, int mask) {
    return float_from_bits(shuffle(float_bits(value), (int)(simt.thread % WARP_LANES) ^ mask));
}

DEVICE int count_up(int *counter) {
    return (*counter)++;
}

DEVICE four_words load_once(const void *at) {
    return *(const four_words *)at;
}

DEVICE int dot_bytes(int sum, uint32_t unsigned_bytes, uint32_t signed_bytes) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += (uint8_t)(unsigned_bytes >> shift) * (int8_t)(signed_bytes >> shift);
    return sum;
}

// A selector's nibble with its top bit set spreads the byte's sign.
DEVICE uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++, selector >>= 4) {
        uint32_t byte = (uint8_t)(((uint64_t)high << 32 | low) >> selector % 8 * 8);
        result |= (selector & 8 ? byte / 128 * 255 : byte) << 8 * i;
    }
    return result;
}

DEVICE uint32_t pack_halves(float low, float high) {
    return f16_from_float(low) | (uint32_t)f16_from_float(high) << 16;
}

DEVICE float half_to_float(uint16_t half) {
    return f16_to_float(half);
}

// In mma.c.
four_floats mma_8(four_floats sums, uint32_t a0, uint32_t a1, uint32_t b0);
four_floats mma_16(four_floats sums, four_words a, uint32_t b0, uint32_t b1);

DEVICE float power_of_two(float x) {
    return x < -126 ? 0 : exp2f(x);
}

DEVICE float logarithm_two(float x) {
    return log2f(x);
}

DEVICE float inverse_root(float x) {
    return 1 / sqrtf(x);
}

// The approximate division gives zero for a huge divisor.
DEVICE float divide(float x, float y) {
    return fabsf(y) > 0x1p126F ? x * 0 : x / y;
}

DEVICE float sine(float x) {
    return sinf(x);
}

DEVICE float cosine(float x) {
    return cosf(x);
}
