// The table of weight formats. Every quantised format splits, without loss, into small integers
// and a few scales, so that kernels are written for a handful of codings and not for each format.
#pragma once

#include "base/util.h"

// The values are GGUF's.
typedef enum quant_type {
    QUANT_F32 = 0,
    QUANT_F16 = 1,
    QUANT_Q4_0 = 2,
    QUANT_Q4_1 = 3,
    QUANT_Q5_0 = 6,
    QUANT_Q5_1 = 7,
    QUANT_Q8_0 = 8,
    QUANT_Q2_K = 10,
    QUANT_Q3_K = 11,
    QUANT_Q4_K = 12,
    QUANT_Q5_K = 13,
    QUANT_Q6_K = 14,
    QUANT_IQ2_XXS = 16,
    QUANT_IQ2_XS = 17,
    QUANT_IQ3_XXS = 18,
    QUANT_IQ1_S = 19,
    QUANT_IQ4_NL = 20,
    QUANT_IQ3_S = 21,
    QUANT_IQ2_S = 22,
    QUANT_IQ4_XS = 23,
    QUANT_IQ1_M = 29,
    QUANT_BF16 = 30,
    QUANT_MXFP4 = 39,
    QUANT_TYPE_LIMIT,
} quant_type;

// With level = levels ? levels[code] : code - zero, a weight is
//     unit * scale * group_scale * level - min * group_min.
// scale and min belong to a block. A block of 32 is one group, and its group_scale and group_min
// are 1 and not stored; a block of 256 has 8 or 16 groups.
typedef struct quant_coding {
    int bits;         // of a code; 0 for the float formats
    int group_values; // 16 or 32
    int zero;
    const int8_t *levels; // 16 entries, or NULL
    float unit;           // a power of two
    bool has_min;
    bool bf16_scale; // otherwise scale is f16, as min always is
} quant_coding;

// Arrays to split into. Those that a format lacks are not touched.
typedef struct quant_parts {
    uint8_t *codes;       // one a weight
    uint16_t *scales;     // one a block
    uint16_t *mins;       // one a block
    int8_t *group_scales; // one a group
    int8_t *group_mins;   // one a group
} quant_parts;

typedef struct quant_format {
    const char *name;
    int block_values;
    int block_bytes;
    quant_coding coding;
    // NULL for the float formats. blocks need not be aligned.
    void (*split)(const void *blocks, size_t block_count, const quant_parts *out);
    // NULL for a format that brisk only reads.
    void (*encode)(const float *values, size_t block_count, void *blocks);
} quant_format;

// NULL for a type that brisk does not know.
const quant_format *quant_format_of(quant_type type);
// Ignores case.
bool quant_type_from_name(const char *name, quant_type *type);
// Here and below, count is in weights and is a whole number of blocks.
size_t quant_size(quant_type type, size_t count);
void quant_decode(quant_type type, const void *blocks, size_t count, float *values);
