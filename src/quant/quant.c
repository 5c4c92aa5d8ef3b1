// The table of formats, and the one decoder that serves them all.
#include "quant/quant.h"

#include <strings.h>

#include "base/half.h"
#include "quant/blocks.h"
#include "quant/encode.h"
#include "quant/split.h"

static const int8_t IQ4_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t FP4_LEVELS[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
static const int8_t IQ3_S_LEVELS[16] = {-15, -13, -11, -9, -7, -5, -3, -1,
                                        1,   3,   5,   7,  9,  11, 13, 15};
static const int8_t IQ3_XXS_LEVELS[16] = {-62, -52, -44, -36, -28, -20, -12, -4,
                                          4,   12,  20,  28,  36,  44,  52,  62};
static const int8_t IQ2_LEVELS[16] = {-43, -25, -8, 8, 25, 43};
static const int8_t IQ1_LEVELS[16] = {-9, -7, -1, 1, 7, 9};

#define BLOCKS(title, values, layout)                                                              \
    .name = #title, .block_values = (values), .block_bytes = sizeof(block_##layout),               \
    .split = split_##layout

static const quant_format FORMATS[QUANT_TYPE_LIMIT] = {
    [QUANT_F32] = {.name = "F32", .block_values = 1, .block_bytes = 4, .encode = encode_f32},
    [QUANT_F16] = {.name = "F16", .block_values = 1, .block_bytes = 2, .encode = encode_f16},
    [QUANT_BF16] = {.name = "BF16", .block_values = 1, .block_bytes = 2, .encode = encode_bf16},
    [QUANT_Q4_0] = {BLOCKS(Q4_0, 32, q4_0), .encode = encode_q4_0,
                    .coding = {.bits = 4, .group_values = 32, .zero = 8, .unit = 1}},
    [QUANT_Q4_1] = {BLOCKS(Q4_1, 32, q4_1), .encode = encode_q4_1,
                    .coding = {.bits = 4, .group_values = 32, .unit = 1, .has_min = true}},
    [QUANT_Q5_0] = {BLOCKS(Q5_0, 32, q5_0), .encode = encode_q5_0,
                    .coding = {.bits = 5, .group_values = 32, .zero = 16, .unit = 1}},
    [QUANT_Q5_1] = {BLOCKS(Q5_1, 32, q5_1), .encode = encode_q5_1,
                    .coding = {.bits = 5, .group_values = 32, .unit = 1, .has_min = true}},
    [QUANT_Q8_0] = {BLOCKS(Q8_0, 32, q8_0), .encode = encode_q8_0,
                    .coding = {.bits = 8, .group_values = 32, .zero = 128, .unit = 1}},
    [QUANT_IQ4_NL] = {BLOCKS(IQ4_NL, 32, q4_0),
                      .coding = {.bits = 4, .group_values = 32, .levels = IQ4_LEVELS, .unit = 1}},
    [QUANT_MXFP4] = {BLOCKS(MXFP4, 32, mxfp4), .coding = {.bits = 4,
                                                          .group_values = 32,
                                                          .levels = FP4_LEVELS,
                                                          .unit = 1,
                                                          .bf16_scale = true}},
    [QUANT_Q2_K] = {BLOCKS(Q2_K, 256, q2_k),
                    .coding = {.bits = 2, .group_values = 16, .unit = 1, .has_min = true}},
    [QUANT_Q3_K] = {BLOCKS(Q3_K, 256, q3_k),
                    .coding = {.bits = 3, .group_values = 16, .zero = 4, .unit = 1}},
    [QUANT_Q4_K] = {BLOCKS(Q4_K, 256, q4_k), .encode = encode_q4_k,
                    .coding = {.bits = 4, .group_values = 32, .unit = 1, .has_min = true}},
    [QUANT_Q5_K] = {BLOCKS(Q5_K, 256, q5_k), .encode = encode_q5_k,
                    .coding = {.bits = 5, .group_values = 32, .unit = 1, .has_min = true}},
    [QUANT_Q6_K] = {BLOCKS(Q6_K, 256, q6_k), .encode = encode_q6_k,
                    .coding = {.bits = 6, .group_values = 16, .zero = 32, .unit = 1}},
    [QUANT_IQ4_XS] = {BLOCKS(IQ4_XS, 256, iq4_xs),
                      .coding = {.bits = 4, .group_values = 32, .levels = IQ4_LEVELS, .unit = 1}},
    [QUANT_IQ3_S] = {BLOCKS(IQ3_S, 256, iq3_s),
                     .coding = {.bits = 4, .group_values = 32, .levels = IQ3_S_LEVELS, .unit = 1}},
    [QUANT_IQ3_XXS] = {BLOCKS(IQ3_XXS, 256, iq3_xxs), .coding = {.bits = 4,
                                                                 .group_values = 32,
                                                                 .levels = IQ3_XXS_LEVELS,
                                                                 .unit = 0.25F}},
    [QUANT_IQ2_XXS] = {BLOCKS(IQ2_XXS, 256, iq2_xxs), .coding = {.bits = 3,
                                                                 .group_values = 32,
                                                                 .levels = IQ2_LEVELS,
                                                                 .unit = 0.125F}},
    [QUANT_IQ2_XS] = {BLOCKS(IQ2_XS, 256, iq2_xs), .coding = {.bits = 3,
                                                              .group_values = 16,
                                                              .levels = IQ2_LEVELS,
                                                              .unit = 0.125F}},
    [QUANT_IQ2_S] = {BLOCKS(IQ2_S, 256, iq2_s), .coding = {.bits = 3,
                                                           .group_values = 16,
                                                           .levels = IQ2_LEVELS,
                                                           .unit = 0.125F}},
    [QUANT_IQ1_S] = {BLOCKS(IQ1_S, 256, iq1_s), .coding = {.bits = 3,
                                                           .group_values = 32,
                                                           .levels = IQ1_LEVELS,
                                                           .unit = 0.125F}},
    [QUANT_IQ1_M] = {BLOCKS(IQ1_M, 256, iq1_m), .coding = {.bits = 3,
                                                           .group_values = 16,
                                                           .levels = IQ1_LEVELS,
                                                           .unit = 0.125F}},
};

const quant_format *quant_format_of(quant_type type) {
    return (unsigned)type < QUANT_TYPE_LIMIT && FORMATS[type].name ? &FORMATS[type] : NULL;
}

bool quant_type_from_name(const char *name, quant_type *type) {
    for (int i = 0; i < QUANT_TYPE_LIMIT; i++) {
        if (FORMATS[i].name && strcasecmp(FORMATS[i].name, name) == 0) {
            *type = (quant_type)i;
            return true;
        }
    }
    return false;
}

size_t quant_size(quant_type type, size_t count) {
    return count / FORMATS[type].block_values * FORMATS[type].block_bytes;
}

static void decode_group(const quant_coding *coding, const uint8_t *restrict codes, float scale,
                         float min, float *restrict values) {
    if (coding->levels) {
        for (int i = 0; i < coding->group_values; i++)
            values[i] = scale * (float)coding->levels[codes[i]] - min;
    } else {
        for (int i = 0; i < coding->group_values; i++)
            values[i] = scale * (float)(codes[i] - coding->zero) - min;
    }
}

static void decode_block(const quant_format *format, const uint8_t *block, float *values) {
    const quant_coding *coding = &format->coding;
    uint8_t codes[LARGE_BLOCK];
    uint16_t scale_bits, min_bits = 0;
    int8_t group_scales[16] = {1}, group_mins[16] = {1};
    format->split(block, 1,
                  &(quant_parts){codes, &scale_bits, &min_bits, group_scales, group_mins});

    float scale =
        coding->unit * (coding->bf16_scale ? bf16_to_float(scale_bits) : f16_to_float(scale_bits));
    float min = f16_to_float(min_bits);
    for (int g = 0, first = 0; first < format->block_values; g++, first += coding->group_values)
        decode_group(coding, codes + first, scale * (float)group_scales[g],
                     min * (float)group_mins[g], values + first);
}

void quant_decode(quant_type type, const void *blocks, size_t count, float *values) {
    const quant_format *format = &FORMATS[type];
    const uint8_t *bytes = blocks;
    if (type == QUANT_F32) {
        memcpy(values, bytes, count * sizeof *values);
    } else if (type == QUANT_F16) {
        for (size_t i = 0; i < count; i++)
            values[i] = f16_to_float(load_u16(bytes + 2 * i));
    } else if (type == QUANT_BF16) {
        for (size_t i = 0; i < count; i++)
            values[i] = bf16_to_float(load_u16(bytes + 2 * i));
    } else {
        for (size_t i = 0; i < count; i += format->block_values, bytes += format->block_bytes)
            decode_block(format, bytes, values + i);
    }
}
