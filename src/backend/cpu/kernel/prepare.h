// Norms a token's row and rounds it to the form that a matrix multiplies.
#pragma once

#include <math.h>

#include "backend/cpu/kernel/vector.h"
#include "backend/pack/int16.h"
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

static void layer_norm(const input_row *row, const float *bias, float *out) {
    const float *values = row->values, *weight = row->norm_weight;
    int count = row->columns, at = 0;
    floats totals[WIDE_VECTORS] = {0};
    for (; at + MAX_LANES <= count; at += MAX_LANES) {
        UNROLL for (int v = 0; v < WIDE_VECTORS; v++) {
            totals[v] += load_floats(values + at + v * LANES);
        }
    }
    float sum = sum_lanes(totals);
    for (; at < count; at++)
        sum += values[at];
    float mean = sum / (float)count;
    for (int i = 0; i < count; i++)
        out[i] = values[i] - mean;
    float factor = 1 / sqrtf(sum_squares(out, count) / (float)count + row->norm_epsilon);
    for (int i = 0; i < count; i++)
        out[i] = out[i] * factor * weight[i] + bias[i];
}

// Rounds up to BLOCK_CHUNKS spans, each to its own scale. The stages are separate loops so that
// the spans' long chains of latency overlap.
ALWAYS_INLINE void round_spans(const float *restrict values, int span, int span_count, int limit,
                               int8_t *restrict codes, float scales[restrict BLOCK_CHUNKS]) {
    float peaks[BLOCK_CHUNKS] = {0}, factors[BLOCK_CHUNKS];
    KEEP_ROLLED for (int s = 0; s < span_count; s++) {
        // Magnitudes order as their bits do, and this way a NaN reaches the scale.
        uint32_t largest = 0;
        for (int i = 0; i < span; i++)
            largest = MAX(largest, float_bits(values[s * span + i]) & 0x7FFFFFFF);
        peaks[s] = float_from_bits(largest);
    }
    for (int s = 0; s < BLOCK_CHUNKS; s++) {
        factors[s] = (float)limit / MAX(peaks[s], 1e-30F);
        scales[s] = peaks[s] / (float)limit;
    }
    KEEP_ROLLED for (int s = 0; s < span_count; s++) {
        for (int i = 0; i < span; i++)
            codes[s * span + i] = (int8_t)float_bits(values[s * span + i] * factors[s] + 0x1.8p23F);
    }
}

// Biases the paired quads, and returns the part of their products that only inputs make.
ALWAYS_INLINE int32_t bias_pairs(int8_t *codes, int limit) {
    int half = PAIRED_QUADS * 2;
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
        if (PAIRS && group == CHUNK_COLUMNS && form->paired)
            out->starts[g] -= bias_pairs(codes, form->limit);
    }
}

static void quantise_block(const float *values, int count, input_form form, input_block *out) {
    if (form.span == 32)
        round_spans(values, 32, count / 32, form.limit, out->codes, out->scales);
    else if (form.span == 128)
        round_spans(values, 128, count / 128, form.limit, out->codes, out->scales);
    else
        round_spans(values, 256, count / 256, form.limit, out->codes, out->scales);
    for (int s = 0; s < BLOCK_CHUNKS; s++)
        out->scales[s] *= form.unit;
    if (form.group == 16)
        sum_groups(&form, 16, count, out);
    else
        sum_groups(&form, 32, count, out);
}

static void copy_block(const float *restrict values, int count, bool bf16,
                       float_block *restrict out) {
    if (!bf16)
        memcpy(out->values, values, (size_t)count * sizeof *values);
    for (int i = 0; bf16 && i < count; i++)
        out->halves[i] = bf16_from_float(values[i]);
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
        prefetch((const uint8_t *)(row->next_values + at), sizeof normed);
        if (row->norm_weight) {
            for (int i = 0; i < count; i++)
                normed[i] = values[i] * factor * row->norm_weight[at + i];
            values = normed;
        }
        if (form->group) {
            input_block *out = (input_block *)blocks + block;
            prefetch_to_write(out + 1, sizeof *out);
            quantise_block(values, count, *form, out);
        } else if (form->int16) {
            float_block *out = (float_block *)blocks + block;
            out->scale = int16_round(values, count, sum_squares(values, count), out->codes);
        } else {
            copy_block(values, count, form->bf16, (float_block *)blocks + block);
        }
    }
}
