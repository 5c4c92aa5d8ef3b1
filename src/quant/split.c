// Splitting the formats whose codes are stored as bit fields. This runs over every weight at load,
// so it works on 16 bytes at a time, which every target's baseline can do.
#include "quant/split.h"

#include "quant/blocks.h"

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

// `width` bytes hold 8 / bits runs of `width` codes.
ALWAYS_INLINE void unpack(uint8_t *codes, const uint8_t *packed, int width, int bits) {
    for (int i = 0; i < width; i += 16) {
        bytes16 fields = *(const bytes16 *)(packed + i);
        for (int run = 0; run < 8 / bits; run++, fields >>= bits)
            *(bytes16 *)(codes + run * width + i) = fields & (uint8_t)((1 << bits) - 1);
    }
}

// The same for runs of 32, put above the `low_bits` that the codes have already.
ALWAYS_INLINE void unpack_high(uint8_t *codes, const uint8_t *packed, int bits, int low_bits) {
    for (int i = 0; i < 32; i += 16) {
        bytes16 fields = *(const bytes16 *)(packed + i);
        for (int run = 0; run < 8 / bits; run++, fields >>= bits)
            *(bytes16 *)(codes + run * 32 + i) |= (fields & (uint8_t)((1 << bits) - 1)) << low_bits;
    }
}

ALWAYS_INLINE void unpack_five_bits(uint8_t *restrict codes, const uint8_t *restrict low,
                                    const uint8_t *restrict high) {
    for (int i = 0; i < 4; i++) {
        uint64_t eight;
        memcpy(&eight, low + i % 2 * 8, sizeof eight);
        eight = (eight >> (i / 2 * 4) & 0x0F0F0F0F0F0F0F0FULL) | bits_to_bytes(high[i]) << 4;
        memcpy(codes + i * 8, &eight, sizeof eight);
    }
}

ALWAYS_INLINE void flip_top_bits(uint8_t *restrict codes, const uint8_t *restrict levels) {
    for (int i = 0; i < SMALL_BLOCK; i++)
        codes[i] = levels[i] ^ 0x80;
}

void split_q4_0(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q4_0 *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        unpack(out->codes + b * SMALL_BLOCK, block->low, 16, 4);
    }
}

void split_q4_1(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q4_1 *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        out->mins[b] = load_u16(block->offset) ^ F16_SIGN;
        unpack(out->codes + b * SMALL_BLOCK, block->low, 16, 4);
    }
}

void split_q5_0(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q5_0 *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        unpack_five_bits(out->codes + b * SMALL_BLOCK, block->low, block->high);
    }
}

void split_q5_1(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q5_1 *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        out->mins[b] = load_u16(block->offset) ^ F16_SIGN;
        unpack_five_bits(out->codes + b * SMALL_BLOCK, block->low, block->high);
    }
}

void split_q8_0(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q8_0 *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        flip_top_bits(out->codes + b * SMALL_BLOCK, block->levels);
    }
}

void split_mxfp4(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_mxfp4 *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        // 2^(exponent - 128) as a bf16, in which the two smallest are subnormal.
        out->scales[b] = block->exponent < 2 ? 0x20 << block->exponent : (block->exponent - 1) << 7;
        unpack(out->codes + b * SMALL_BLOCK, block->low, 16, 4);
    }
}

void split_q2_k(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q2_k *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        out->mins[b] = load_u16(block->min);
        uint8_t groups[32];
        unpack(groups, block->groups, 16, 4);
        memcpy(out->group_scales + b * 16, groups, 16);
        memcpy(out->group_mins + b * 16, groups + 16, 16);
        for (int half = 0; half < 2; half++)
            unpack(out->codes + b * LARGE_BLOCK + half * 128, block->low[half], 32, 2);
    }
}

void split_q3_k(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q3_k *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        uint32_t high = load_u32(block->groups_high);
        uint32_t words[4];
        for (int i = 0; i < 4; i++, high >>= 2) {
            uint32_t low = load_u32(block->groups_low + i % 2 * 4) >> (i / 2 * 4);
            words[i] = (low & 0x0F0F0F0F) | (high & 0x03030303) << 4;
        }
        *(bytes16 *)(out->group_scales + b * 16) = *(const bytes16 *)words - 32;
        uint8_t *codes = out->codes + b * LARGE_BLOCK;
        for (int half = 0; half < 2; half++)
            unpack(codes + half * 128, block->low[half], 32, 2);
        unpack_high(codes, block->high, 1, 2);
    }
}

// Eight scales and eight mins of 6 bits. The first four of each fill the low bits of a word; the
// last four share the third word and borrow the others' top bits.
ALWAYS_INLINE void unpack_scales_and_mins(const uint8_t packed[12], int8_t *scales, int8_t *mins) {
    for (int part = 0; part < 2; part++) {
        uint32_t own = load_u32(packed + part * 4);
        uint32_t shared = load_u32(packed + 8) >> (part * 4);
        uint32_t words[2] = {own & 0x3F3F3F3F, (shared & 0x0F0F0F0F) | (own >> 2 & 0x30303030)};
        memcpy(part ? mins : scales, words, sizeof words);
    }
}

void split_q4_k(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q4_k *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        out->mins[b] = load_u16(block->min);
        unpack_scales_and_mins(block->groups, out->group_scales + b * 8, out->group_mins + b * 8);
        for (int pair = 0; pair < 4; pair++)
            unpack(out->codes + b * LARGE_BLOCK + pair * 64, block->low[pair], 32, 4);
    }
}

void split_q5_k(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q5_k *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        out->mins[b] = load_u16(block->min);
        unpack_scales_and_mins(block->groups, out->group_scales + b * 8, out->group_mins + b * 8);
        uint8_t *codes = out->codes + b * LARGE_BLOCK;
        for (int pair = 0; pair < 4; pair++)
            unpack(codes + pair * 64, block->low[pair], 32, 4);
        unpack_high(codes, block->high, 1, 4);
    }
}

void split_q6_k(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_q6_k *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        memcpy(out->group_scales + b * 16, block->groups, 16);
        for (int half = 0; half < 2; half++) {
            uint8_t *codes = out->codes + b * LARGE_BLOCK + half * 128;
            unpack(codes, block->low[half], 64, 4);
            unpack_high(codes, block->high[half], 2, 4);
        }
    }
}

void split_iq4_xs(const void *blocks, size_t block_count, const quant_parts *out) {
    const block_iq4_xs *block = blocks;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        for (int g = 0; g < 8; g++) {
            int low = bit_field(block->groups_low, g, 4);
            out->group_scales[b * 8 + g] = (low | bit_field(block->groups_high, g, 2) << 4) - 32;
            unpack(out->codes + b * LARGE_BLOCK + g * 32, block->low[g], 16, 4);
        }
    }
}
