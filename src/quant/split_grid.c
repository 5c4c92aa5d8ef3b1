// Splitting the IQ formats whose weights are signed entries of a grid, eight codes at a time.
#include "quant/split.h"

#include <pthread.h>

#include "quant/blocks.h"
#include "quant/grids.h"

static const uint64_t EVERY_BYTE = 0x0101010101010101ULL;

// The grids with a byte for each weight, and sign bits as byte masks.
static struct {
    uint64_t iq1[2048], iq2_xxs[256], iq2_xs[512], iq2_s[1024], iq3_xxs[256], iq3_s[512];
    uint64_t eight_signs[256];
    uint64_t seven_signs[128]; // the eighth makes the number of negative weights even
} tables;

static void widen_grid(uint64_t *wide, const uint16_t *grid, size_t count, int bits) {
    for (size_t entry = 0; entry < count; entry++)
        for (int i = 0; i < 16 / bits; i++)
            wide[entry] |= (uint64_t)(grid[entry] >> (i * bits) & ((1 << bits) - 1)) << (i * 8);
}

static void build_tables(void) {
    widen_grid(tables.iq1, IQ1_S_GRID, COUNT_OF(IQ1_S_GRID), 2);
    widen_grid(tables.iq2_xxs, IQ2_XXS_GRID, COUNT_OF(IQ2_XXS_GRID), 2);
    widen_grid(tables.iq2_xs, IQ2_XS_GRID, COUNT_OF(IQ2_XS_GRID), 2);
    widen_grid(tables.iq2_s, IQ2_S_GRID, COUNT_OF(IQ2_S_GRID), 2);
    widen_grid(tables.iq3_xxs, IQ3_XXS_GRID, COUNT_OF(IQ3_XXS_GRID), 4);
    widen_grid(tables.iq3_s, IQ3_S_GRID, COUNT_OF(IQ3_S_GRID), 4);
    for (unsigned signs = 0; signs < 256; signs++)
        tables.eight_signs[signs] = bits_to_bytes(signs) * 0xFF;
    for (unsigned signs = 0; signs < 128; signs++)
        tables.seven_signs[signs] = tables.eight_signs[signs | __builtin_parity(signs) << 7];
}

static void need_tables(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build_tables);
}

// Levels ascend, so magnitude m of n has the code n + m, or n - 1 - m when it is negative.
ALWAYS_INLINE void put_signed(uint8_t *codes, uint64_t magnitudes, uint64_t negative, int n) {
    uint64_t eight = n * EVERY_BYTE + magnitudes - ((2 * magnitudes + EVERY_BYTE) & negative);
    memcpy(codes, &eight, sizeof eight);
}

// Each of -1, 0 and 1 has two levels, an eighth below it and an eighth above.
ALWAYS_INLINE void put_shifted(uint8_t *codes, int entry, bool down) {
    uint64_t eight = 2 * tables.iq1[entry] + !down * EVERY_BYTE;
    memcpy(codes, &eight, sizeof eight);
}

ALWAYS_INLINE void unpack_odd_scales(int8_t *scales, const uint8_t *nibbles, int count) {
    for (int g = 0; g < count; g++)
        scales[g] = 2 * bit_field(nibbles, g, 4) + 1;
}

void split_iq3_s(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq3_s *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        unpack_odd_scales(out->group_scales + b * 8, block->groups, 8);
        for (int g = 0; g < 8; g++) {
            int high = block->entries_high[g];
            for (int i = 0; i < 4; i++, codes += 8, high >>= 2) {
                const uint8_t *pair = block->entries + g * 8 + i * 2;
                uint64_t magnitudes = tables.iq3_s[pair[0] | (high & 1) << 8] |
                                      tables.iq3_s[pair[1] | (high & 2) << 7] << 32;
                put_signed(codes, magnitudes, tables.eight_signs[block->signs[g * 4 + i]], 8);
            }
        }
    }
}

void split_iq3_xxs(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq3_xxs *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        for (int g = 0; g < 8; g++) {
            uint32_t tail = load_u32(block->tail[g]);
            for (int i = 0; i < 4; i++, codes += 8, tail >>= 7) {
                const uint8_t *pair = block->entries[g] + i * 2;
                put_signed(codes, tables.iq3_xxs[pair[0]] | tables.iq3_xxs[pair[1]] << 32,
                           tables.seven_signs[tail & 127], 8);
            }
            out->group_scales[b * 8 + g] = 2 * tail + 1;
        }
    }
}

void split_iq2_xxs(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq2_xxs *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        for (int g = 0; g < 8; g++) {
            uint32_t tail = load_u32(block->groups[g].tail);
            for (int i = 0; i < 4; i++, codes += 8, tail >>= 7)
                put_signed(codes, tables.iq2_xxs[block->groups[g].entries[i]],
                           tables.seven_signs[tail & 127], 3);
            out->group_scales[b * 8 + g] = 2 * tail + 1;
        }
    }
}

void split_iq2_xs(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq2_xs *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        unpack_odd_scales(out->group_scales + b * 16, block->groups, 16);
        for (int i = 0; i < 32; i++, codes += 8) {
            uint16_t entry = load_u16(block->entries[i]);
            put_signed(codes, tables.iq2_xs[entry & 511], tables.seven_signs[entry >> 9], 3);
        }
    }
}

void split_iq2_s(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq2_s *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        unpack_odd_scales(out->group_scales + b * 16, block->groups, 16);
        for (int i = 0; i < 32; i++, codes += 8) {
            int entry = block->entries[i] | bit_field(block->entries_high, i, 2) << 8;
            put_signed(codes, tables.iq2_s[entry], tables.eight_signs[block->signs[i]], 3);
        }
    }
}

void split_iq1_s(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq1_s *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        out->scales[b] = load_u16(block->scale);
        for (int g = 0; g < 8; g++) {
            uint16_t group = load_u16(block->groups[g]);
            out->group_scales[b * 8 + g] = 2 * (group >> 12 & 7) + 1;
            for (int i = 0; i < 4; i++, codes += 8)
                put_shifted(codes, block->entries[g][i] | (group >> (i * 3) & 7) << 8, group >> 15);
        }
    }
}

void split_iq1_m(const void *blocks, size_t block_count, const quant_parts *out) {
    need_tables();
    const block_iq1_m *block = blocks;
    uint8_t *codes = out->codes;
    for (size_t b = 0; b < block_count; b++, block++) {
        uint16_t scale = 0;
        for (int word = 0; word < 4; word++) {
            uint16_t groups = load_u16(block->groups[word]);
            scale |= groups >> 12 << (word * 4);
            for (int i = 0; i < 4; i++)
                out->group_scales[b * 16 + word * 4 + i] = 2 * (groups >> (i * 3) & 7) + 1;
        }
        out->scales[b] = scale;
        for (int i = 0; i < 32; i++, codes += 8) {
            int high = bit_field(block->entries_high, i, 4);
            put_shifted(codes, block->entries[i] | (high & 7) << 8, high >> 3);
        }
    }
}
