// The GPU's own instructions, with no header from NVIDIA.
//
// Kernels keep to what C and C++ have in common, and reach the hardware only through this file.
// So the tests can compile them as C, over an emulation that supplies the same names.
#pragma once

#if defined(BRISK_EMULATED)
#include "emulated_device.h"
#else

#include <stdint.h>
#include <string.h>

#pragma clang force_cuda_host_device begin
#include "backend/cuda/jobs.h"
#pragma clang force_cuda_host_device end

#define DEVICE __attribute__((device)) ALWAYS_INLINE
#define SHARED static __attribute__((shared, aligned(16)))
// A plain "unroll" comes too late for Clang to keep arrays in registers.
#define UNROLL _Pragma("clang loop unroll(full)")
#define UNROLL_BY_2 _Pragma("unroll 2")
#define UNROLL_BY_8 _Pragma("unroll 8")
#define KEEP_ROLLED _Pragma("nounroll")
#define KERNEL(name, job_type, most_threads)                                                       \
    extern "C" __attribute__((global, launch_bounds(most_threads, 1))) void name(const job_type job)
#define HAS_MMA_16 (__CUDA_ARCH__ >= 800)

typedef uint32_t four_words __attribute__((vector_size(16)));
typedef float four_floats __attribute__((vector_size(16)));

DEVICE unsigned thread_index(void) {
    return __nvvm_read_ptx_sreg_tid_x();
}

DEVICE unsigned thread_count(void) {
    return __nvvm_read_ptx_sreg_ntid_x();
}

DEVICE unsigned block_x(void) {
    return __nvvm_read_ptx_sreg_ctaid_x();
}

DEVICE unsigned block_y(void) {
    return __nvvm_read_ptx_sreg_ctaid_y();
}

DEVICE void sync_block(void) {
    __syncthreads();
}

// This, the shuffles and the mma instructions need all of a warp's lanes.
DEVICE void sync_warp(void) {
    __nvvm_bar_warp_sync(~0U);
}

DEVICE uint32_t shuffle(uint32_t value, int lane) {
    return __nvvm_shfl_sync_idx_i32(~0U, value, lane, WARP_LANES - 1);
}

DEVICE float shuffle_xor(float value, int mask) {
    return __nvvm_shfl_sync_bfly_f32(~0U, value, mask, WARP_LANES - 1);
}

// Returns the count before.
DEVICE int count_up(int *counter) {
    return __nvvm_atom_add_gen_i(counter, 1);
}

// For what is read once, and should not push the inputs out of the L1 cache.
DEVICE four_words load_once(const void *at) {
    uint32_t a, b, c, d;
    __asm__("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
            : "l"(at));
    return (four_words){a, b, c, d};
}

DEVICE int dot_bytes(int sum, uint32_t unsigned_bytes, uint32_t signed_bytes) {
    __asm__("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
    return sum;
}

// Each of the selector's low four nibbles, from 0 to 7, picks one of the eight bytes.
DEVICE uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
    return __nvvm_prmt(low, high, selector);
}

DEVICE uint32_t pack_halves(float low, float high) {
    uint32_t packed;
#if __CUDA_ARCH__ >= 800
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(low), "f"(high));
#else
    __asm__("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
            : "=r"(packed)
            : "f"(low), "f"(high));
#endif
    return packed;
}

DEVICE float half_to_float(uint16_t half) {
    float value;
    __asm__("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

DEVICE four_floats mma_8(four_floats sums, uint32_t a0, uint32_t a1, uint32_t b0) {
    float c0 = sums[0], c1 = sums[1], c2 = sums[2], c3 = sums[3];
    __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
                     : "r"(a0), "r"(a1), "r"(b0));
    return (four_floats){c0, c1, c2, c3};
}

DEVICE four_floats mma_16(four_floats sums, four_words a, uint32_t b0, uint32_t b1) {
    float c0 = sums[0], c1 = sums[1], c2 = sums[2], c3 = sums[3];
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    return (four_floats){c0, c1, c2, c3};
}

// These six are within a few units in the last place; the last two, for angles within pi.

DEVICE float power_of_two(float x) {
    return __nvvm_ex2_approx_ftz_f(x);
}

// Near 1 its error is absolute, up to 2^-22.
DEVICE float logarithm_two(float x) {
    return __nvvm_lg2_approx_ftz_f(x);
}

DEVICE float inverse_root(float x) {
    return __nvvm_rsqrt_approx_f(x);
}

DEVICE float divide(float x, float y) {
    return __nvvm_div_approx_ftz_f(x, y);
}

DEVICE float sine(float x) {
    return __nvvm_sin_approx_f(x);
}

DEVICE float cosine(float x) {
    return __nvvm_cos_approx_f(x);
}

#endif
