// Encoding: weights are fitted to a format's coding, and the parts are joined into its blocks.
#include "quant/encode.h"

#include "base/half.h"
#include "quant/blocks.h"
#include "quant/fit.h"

// The inverse of a format's split, for one block.
typedef void join_fn(const quant_parts *parts, void *block);

// Puts `bits` of each code, from bit `from` up, into `width` bytes that hold 8 / bits runs.
ALWAYS_INLINE void pack(uint8_t *restrict packed, const uint8_t *restrict codes, int width,
                        int bits, int from) {
    memset(packed, 0, width);
    for (int run = 0; run < 8 / bits; run++)
        for (int i = 0; i < width; i++)
            packed[i] |= (codes[run * width + i] >> from & ((1 << bits) - 1)) << (run * bits);
}

static void pack_five_bits(uint8_t *low, uint8_t *high, const uint8_t *codes) {
    pack(low, codes, 16, 4, 0);
    for (int i = 0; i < 4; i++)
        pack(high + i, codes + i * 8, 1, 1, 4);
}

static void join_q4_0(const quant_parts *parts, void *out) {
    block_q4_0 *block = out;
    store_u16(block->scale, *parts->scales);
    pack(block->low, parts->codes, 16, 4, 0);
}

static void join_q4_1(const quant_parts *parts, void *out) {
    block_q4_1 *block = out;
    store_u16(block->scale, *parts->scales);
    store_u16(block->offset, *parts->mins ^ F16_SIGN);
    pack(block->low, parts->codes, 16, 4, 0);
}

static void join_q5_0(const quant_parts *parts, void *out) {
    block_q5_0 *block = out;
    store_u16(block->scale, *parts->scales);
    pack_five_bits(block->low, block->high, parts->codes);
}

static void join_q5_1(const quant_parts *parts, void *out) {
    block_q5_1 *block = out;
    store_u16(block->scale, *parts->scales);
    store_u16(block->offset, *parts->mins ^ F16_SIGN);
    pack_five_bits(block->low, block->high, parts->codes);
}

static void join_q8_0(const quant_parts *parts, void *out) {
    block_q8_0 *block = out;
    store_u16(block->scale, *parts->scales);
    for (int i = 0; i < SMALL_BLOCK; i++)
        block->levels[i] = parts->codes[i] ^ 0x80;
}

static void pack_scales_and_mins(uint8_t packed[12], const int8_t *scales, const int8_t *mins) {
    for (int g = 0; g < 4; g++) {
        packed[g] = scales[g] | scales[g + 4] >> 4 << 6;
        packed[g + 4] = mins[g] | mins[g + 4] >> 4 << 6;
        packed[g + 8] = (scales[g + 4] & 15) | (mins[g + 4] & 15) << 4;
    }
}

static void join_q4_k(const quant_parts *parts, void *out) {
    block_q4_k *block = out;
    store_u16(block->scale, *parts->scales);
    store_u16(block->min, *parts->mins);
    pack_scales_and_mins(block->groups, parts->group_scales, parts->group_mins);
    for (int pair = 0; pair < 4; pair++)
        pack(block->low[pair], parts->codes + pair * 64, 32, 4, 0);
}

static void join_q5_k(const quant_parts *parts, void *out) {
    block_q5_k *block = out;
    store_u16(block->scale, *parts->scales);
    store_u16(block->min, *parts->mins);
    pack_scales_and_mins(block->groups, parts->group_scales, parts->group_mins);
    pack(block->high, parts->codes, 32, 1, 4);
    for (int pair = 0; pair < 4; pair++)
        pack(block->low[pair], parts->codes + pair * 64, 32, 4, 0);
}

static void join_q6_k(const quant_parts *parts, void *out) {
    block_q6_k *block = out;
    store_u16(block->scale, *parts->scales);
    memcpy(block->groups, parts->group_scales, 16);
    for (int half = 0; half < 2; half++) {
        pack(block->low[half], parts->codes + half * 128, 64, 4, 0);
        pack(block->high[half], parts->codes + half * 128, 32, 2, 4);
    }
}

static void encode_blocks(quant_type type, join_fn *join, const float *values, size_t block_count,
                          uint8_t *blocks) {
    const quant_format *format = quant_format_of(type);
    size_t total = block_count * format->block_values;
    for (size_t done = 0; done < total; done += FIT_VALUES) {
        size_t count = MIN(FIT_VALUES, total - done);
        float padded[FIT_VALUES] = {0};
        memcpy(padded, values + done, count * sizeof *values);
        uint8_t codes[FIT_VALUES];
        uint16_t scales[FIT_VALUES / SMALL_BLOCK], mins[FIT_VALUES / SMALL_BLOCK];
        int8_t group_scales[16], group_mins[16];
        quant_parts parts = {codes, scales, mins, group_scales, group_mins};
        fit_parts(format, padded, &parts);
        for (; parts.codes < codes + count; blocks += format->block_bytes) {
            join(&parts, blocks);
            parts.codes += format->block_values;
            parts.scales++;
            parts.mins++;
        }
    }
}

void encode_f32(const float *values, size_t block_count, void *blocks) {
    memcpy(blocks, values, block_count * sizeof *values);
}

void encode_f16(const float *values, size_t block_count, void *blocks) {
    for (size_t i = 0; i < block_count; i++)
        store_u16((uint8_t *)blocks + 2 * i, f16_from_float(values[i]));
}

void encode_bf16(const float *values, size_t block_count, void *blocks) {
    for (size_t i = 0; i < block_count; i++)
        store_u16((uint8_t *)blocks + 2 * i, bf16_from_float(values[i]));
}

void encode_q4_0(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q4_0, join_q4_0, values, block_count, blocks);
}

void encode_q4_1(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q4_1, join_q4_1, values, block_count, blocks);
}

void encode_q5_0(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q5_0, join_q5_0, values, block_count, blocks);
}

void encode_q5_1(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q5_1, join_q5_1, values, block_count, blocks);
}

void encode_q8_0(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q8_0, join_q8_0, values, block_count, blocks);
}

void encode_q4_k(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q4_K, join_q4_k, values, block_count, blocks);
}

void encode_q5_k(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q5_K, join_q5_k, values, block_count, blocks);
}

void encode_q6_k(const float *values, size_t block_count, void *blocks) {
    encode_blocks(QUANT_Q6_K, join_q6_k, values, block_count, blocks);
}
