// How each format lays out a block. Every field is bytes, so a block can lie at any address.
#pragma once

#include "base/util.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are read in place");

enum { SMALL_BLOCK = 32, LARGE_BLOCK = 256, F16_SIGN = 0x8000 };

// In blocks of 32, byte i of `low` holds weights i and i + 16, and bit i of `high` is weight i's
// fifth. IQ4_NL is laid out as Q4_0.
typedef struct block_q4_0 {
    uint8_t scale[2], low[16];
} block_q4_0;

typedef struct block_q4_1 {
    uint8_t scale[2], offset[2], low[16];
} block_q4_1;

typedef struct block_q5_0 {
    uint8_t scale[2], high[4], low[16];
} block_q5_0;

typedef struct block_q5_1 {
    uint8_t scale[2], offset[2], high[4], low[16];
} block_q5_1;

typedef struct block_q8_0 {
    uint8_t scale[2], levels[32];
} block_q8_0;

typedef struct block_mxfp4 {
    uint8_t exponent, low[16];
} block_mxfp4;

// In the K formats, a run of bytes holds several runs of weights, the first in its lowest bits.
typedef struct block_q2_k {
    uint8_t groups[16], low[2][32], scale[2], min[2];
} block_q2_k;

typedef struct block_q3_k {
    uint8_t high[32], low[2][32], groups_low[8], groups_high[4], scale[2];
} block_q3_k;

typedef struct block_q4_k {
    uint8_t scale[2], min[2], groups[12], low[4][32];
} block_q4_k;

typedef struct block_q5_k {
    uint8_t scale[2], min[2], groups[12], high[32], low[4][32];
} block_q5_k;

typedef struct block_q6_k {
    uint8_t low[2][64], high[2][32], groups[16], scale[2];
} block_q6_k;

typedef struct block_iq4_xs {
    uint8_t scale[2], groups_high[2], groups_low[4], low[8][16];
} block_iq4_xs;

// The other IQ formats name grid entries. `tail` is four sets of 7 signs and a 4-bit group scale.
typedef struct block_iq3_s {
    uint8_t scale[2], entries[64], entries_high[8], signs[32], groups[4];
} block_iq3_s;

typedef struct block_iq3_xxs {
    uint8_t scale[2], entries[8][8], tail[8][4];
} block_iq3_xxs;

typedef struct block_iq2_xxs {
    uint8_t scale[2];
    struct {
        uint8_t entries[4], tail[4];
    } groups[8];
} block_iq2_xxs;

typedef struct block_iq2_xs {
    uint8_t scale[2], entries[32][2], groups[8]; // an entry is 9 bits, then 7 signs
} block_iq2_xs;

typedef struct block_iq2_s {
    uint8_t scale[2], entries[32], signs[32], entries_high[8], groups[8];
} block_iq2_s;

// A group is 3 high bits for each of four entries, a 3-bit scale, and the sign of a shift by 1/8.
typedef struct block_iq1_s {
    uint8_t scale[2], entries[8][4], groups[8][2];
} block_iq1_s;

// A nibble of entries_high is 3 bits and the shift's sign. A word of groups is four 3-bit scales
// and a quarter of the block's scale.
typedef struct block_iq1_m {
    uint8_t entries[32], entries_high[16], groups[4][2];
} block_iq1_m;

static inline uint16_t load_u16(const uint8_t *bytes) {
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint32_t load_u32(const uint8_t *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline void store_u16(uint8_t *bytes, uint16_t value) {
    memcpy(bytes, &value, sizeof value);
}

// Field `index` of consecutive fields of 1, 2 or 4 bits.
static inline int bit_field(const uint8_t *bytes, int index, int bits) {
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

// Bit i becomes byte i, 0 or 1.
static inline uint64_t bits_to_bytes(uint8_t bits) {
    return ((bits & 0x7FU) * 0x0002040810204081ULL & 0x0101010101010101ULL) | (uint64_t)(bits >> 7)
                                                                                  << 56;
}
