// Compiles every kernel for the instruction set that includes this file, into the table KERNELS.
#pragma once

#include "backend/cpu/kernel/attend.h"
#include "backend/cpu/kernel/combine.h"
#include "backend/cpu/kernel/finish.h"
#include "backend/cpu/kernel/multiply.h"
#include "backend/cpu/kernel/multiply_float.h"
#include "backend/cpu/kernel/prepare.h"
#include "backend/cpu/kernel/recur.h"

#define DEFINE_MULTIPLY(name, ...)                                                                 \
    static void multiply_##name(const strip_product *product) {                                    \
        multiply_quantised((layout)LAYOUT_OF(__VA_ARGS__), product);                               \
    }
QUANTISED_LAYOUTS(DEFINE_MULTIPLY)

static void multiply_f16(const strip_product *product) {
    multiply_floats(LAYOUT_F16, product);
}

static void multiply_bf16(const strip_product *product) {
    multiply_floats(LAYOUT_BF16, product);
}

static void multiply_f32(const strip_product *product) {
    multiply_floats(LAYOUT_F32, product);
}

#if defined(DOT_BF16)
static void multiply_bf16_pairs(const strip_product *product) {
    multiply_floats(LAYOUT_BF16_PAIRS, product);
}
#else
#define multiply_bf16_pairs NULL
#endif

#if defined(DOT_INT16)
static void multiply_int16_pairs(const strip_product *product) {
    multiply_floats(LAYOUT_INT16_PAIRS, product);
}
#else
#define multiply_int16_pairs NULL
#endif

#define LIST_MULTIPLY(name, ...) multiply_##name,

extern const cpu_kernels KERNELS;
const cpu_kernels KERNELS = {
    .strip_rows = STRIP_ROWS,
    .signed_bytes = SIGNED_BYTES,
    .pairs = PAIRS,
    .sum_squares = sum_squares,
    .layer_norm = layer_norm,
    .prepare = prepare,
    .multiply = {QUANTISED_LAYOUTS(LIST_MULTIPLY) multiply_f16, multiply_bf16, multiply_f32,
                 multiply_bf16_pairs, multiply_int16_pairs},
    .finish = finish,
    .combine = combine,
    .convolve = convolve,
    .advance = advance,
    .store_kv = store_kv,
    .attend = attend,
    .merge = merge,
};
