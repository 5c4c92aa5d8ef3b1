// Conversions between f32 and the two 16-bit float formats, without special instructions.
#pragma once

#include "base/util.h"

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & 0x7FFFFFFF) > 0x7F800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t rest = half & 0x7FFF;
    uint32_t bits = rest < 0x0400   ? float_bits((float)rest * 0x1p-24F)
                    : rest < 0x7C00 ? (rest << 13) + (112U << 23)
                                    : rest << 13 | 0x7F800000;
    return float_from_bits(sign | bits);
}

// Rounds to nearest, ties to even.
static inline uint16_t f16_from_float(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    uint32_t rest = float_bits(value) & 0x7FFFFFFF;
    if (rest >= 0x47800000) // 65536 and up
        return (uint16_t)(sign | (rest > 0x7F800000 ? 0x7E00 : 0x7C00));
    if (rest < 0x38800000) // subnormal: adding 0.5 leaves the rounded result in the low bits
        return (uint16_t)(sign | (float_bits(float_from_bits(rest) + 0.5F) & 0x7FF));
    return (uint16_t)(sign | (rest - (112U << 23) + 0xFFF + (rest >> 13 & 1)) >> 13);
}
