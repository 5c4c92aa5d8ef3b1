// Writes and reads keys and values in a page (see kv_shape).
#pragma once

#include "backend/cpu/kernel/prepare.h"

static void to_halves(const float *values, int count, void *halves) {
    for (int i = 0; i < count; i += LANES)
        store_f16((uint16_t *)halves + i, clamp(load_floats(values + i), 65504));
}

static void to_int8(const float *values, int count, int8_t *codes, float *scales, int stride) {
    for (int i = 0; i < count; i += KV_SCALE_VALUES, scales += stride) {
        float scale[BLOCK_CHUNKS];
        round_spans(values + i, KV_SCALE_VALUES, 1, 127, codes + i, scale);
        *scales = scale[0];
    }
}

static void store_kv(kv_shape shape, const float *key, const float *value, int slot, uint8_t *keys,
                     uint8_t *values) {
    int size = shape.size;
    if (shape.int8_keys) {
        int8_t codes[MAX_HEAD_SIZE];
        to_int8(key, size, codes, (float *)(keys + size * KV_PAGE_TOKENS) + slot, KV_PAGE_TOKENS);
        for (int i = 0; i < size; i++)
            keys[i * KV_PAGE_TOKENS + slot] = (uint8_t)codes[i];
    } else {
        uint16_t halves[MAX_HEAD_SIZE];
        to_halves(key, size, halves);
        for (int i = 0; i < size; i++)
            ((uint16_t *)keys)[i * KV_PAGE_TOKENS + slot] = halves[i];
    }
    if (shape.int8_values)
        to_int8(value, size, (int8_t *)values + slot * size,
                (float *)(values + size * KV_PAGE_TOKENS) + slot * (size / KV_SCALE_VALUES), 1);
    else
        to_halves(value, size, values + 2 * slot * size);
}

// One dimension of LANES consecutive keys.
ALWAYS_INLINE floats load_keys(const uint8_t *keys, bool int8, size_t size, size_t dimension,
                               size_t slot) {
    size_t at = dimension * KV_PAGE_TOKENS + slot;
    if (!int8)
        return load_f16(keys + 2 * at);
    const float *scales = (const float *)(keys + size * KV_PAGE_TOKENS);
    return to_floats(load_i8(keys + at)) *
           load_floats(scales + dimension / KV_SCALE_VALUES * KV_PAGE_TOKENS + slot);
}

// LANES consecutive dimensions of one value.
ALWAYS_INLINE floats load_values(const uint8_t *values, bool int8, size_t size, size_t dimension,
                                 size_t slot) {
    size_t at = slot * size + dimension;
    if (!int8)
        return load_f16(values + 2 * at);
    const float *scales = (const float *)(values + size * KV_PAGE_TOKENS);
    return to_floats(load_i8(values + at)) * scales[at / KV_SCALE_VALUES];
}
