// Norms a token's row and rounds it to the form that a matrix multiplies.
#pragma once

#include <math.h>

#include "backend/cpu/kernel/vector.h"
#include "base/half.h"

static float sum_squares(const float *values, int count) {
    floats totals[WIDE_VECTORS] = {0};
    int at = 0;
    for (; at + MAX_LANES <= count; at += MAX_LANES) {
        UNROLL for (int v = 0; v < WIDE_VECTORS; v++) {
            floats x = load_floats(values + at + v * LANES);
            totals[v] = fused(x, x, totals[v]);
        }
    }
    float sum = sum_lanes(totals);
    for (; at < count; at++)
        sum += values[at] * values[at];
    return sum;
}

// Returns the scale. count is a multiple of CHUNK_COLUMNS.
ALWAYS_INLINE float round_to_codes(const float *restrict values, int count, int limit,
                                   int8_t *restrict codes) {
    // Magnitudes order as their bits do, and this way a NaN reaches the scale.
    uint32_t largest = 0;
    for (int i = 0; i < count; i++)
        largest = MAX(largest, float_bits(values[i]) & 0x7FFFFFFF);
    float peak = float_from_bits(largest);
    float factor = peak > 1e-30F ? (float)limit / peak : 0;
    for (int i = 0; i < count; i++)
        codes[i] = (int8_t)float_bits(values[i] * factor + 0x1.8p23F);
    return peak / (float)limit;
}

// Biases the paired quads, and returns the part of their products that only inputs make.
ALWAYS_INLINE int32_t bias_pairs(int8_t *codes, int group, int limit) {
    int half = paired_quads(group) * 2;
    int32_t surplus = 0;
    for (int i = 0; i < half; i++) {
        int first = codes[i] - (128 - limit), second = codes[half + i] + limit;
        surplus += first * second + limit * (128 - limit);
        codes[i] = (int8_t)first;
        codes[half + i] = (int8_t)second;
    }
    return surplus;
}

ALWAYS_INLINE void sum_groups(const input_form *form, int group, int count, input_block *out) {
    for (int g = 0; g < count / group; g++) {
        int8_t *codes = out->codes + g * group;
        int32_t sum = 0;
        for (int i = 0; i < group; i++)
            sum += (uint8_t)(codes[i] ^ 0x80); // unsigned bytes have a summing instruction
        sum -= 128 * group;
        out->negated_sums[g] = (float)-sum;
        out->starts[g] = -form->zero * sum;
        if (form->paired)
            out->starts[g] -= bias_pairs(codes, group, form->limit);
    }
}

ALWAYS_INLINE void round_spans(const float *values, int count, const input_form *form, int span,
                               input_block *out) {
    for (int s = 0; s < count / span; s++)
        out->scales[s] = form->unit * round_to_codes(values + s * span, span, form->limit,
                                                     out->codes + s * span);
}

static void quantise_block(const float *values, int count, input_form form, input_block *out) {
    if (form.span == 32)
        round_spans(values, count, &form, 32, out);
    else if (form.span == 64)
        round_spans(values, count, &form, 64, out);
    else if (form.span == 128)
        round_spans(values, count, &form, 128, out);
    else
        round_spans(values, count, &form, 256, out);
    if (form.group == 16)
        sum_groups(&form, 16, count, out);
    else
        sum_groups(&form, 32, count, out);
}

static void prepare(const input_row *row, const input_form *form, void *blocks, size_t stride) {
    float factor = 1;
    if (row->norm_weight)
        factor /=
            sqrtf(sum_squares(row->values, row->columns) / (float)row->columns + row->norm_epsilon);
    for (size_t at = 0, block = 0; at < (size_t)row->columns;
         at += BLOCK_COLUMNS, block += stride) {
        int count = MIN(row->columns - (int)at, BLOCK_COLUMNS);
        const float *values = row->values + at;
        float normed[BLOCK_COLUMNS];
        if (row->norm_weight) {
            for (int i = 0; i < count; i++)
                normed[i] = values[i] * factor * row->norm_weight[at + i];
            values = normed;
        }
        if (form->group)
            quantise_block(values, count, *form, (input_block *)blocks + block);
        else
            memcpy((float_block *)blocks + block, values, (size_t)count * sizeof *values);
    }
}
