// The convolution and the delta rule, row after row. A lane is a channel or a column of values, so
// no sum depends on the vector width or on where the rows were cut into steps.
#pragma once

#include "backend/cpu/kernel/curves.h"
#include "backend/cpu/kernel/prepare.h"

enum { HISTORY = RECUR_TAPS - 1, CONVOLVE_ROWS_AHEAD = 4 };

// Counts from the first row; those before it are the history.
ALWAYS_INLINE const float *convolution_input(const convolution *rows, int row) {
    return row < 0 ? rows->before + (size_t)(HISTORY + row) * rows->channels
                   : rows->inputs + (size_t)row * rows->input_stride;
}

ALWAYS_INLINE void convolve_row(const convolution *rows, int row, float *out) {
    const float *seen[RECUR_TAPS];
    UNROLL for (int tap = 0; tap < RECUR_TAPS; tap++) {
        seen[tap] = convolution_input(rows, row - HISTORY + tap);
    }
    const float *ahead =
        convolution_input(rows, MIN(row + CONVOLVE_ROWS_AHEAD, rows->row_count - 1));
    KEEP_ROLLED for (int at = 0; at < rows->width; at += LANES) {
        __builtin_prefetch(ahead + at);
        floats sum = {0};
        UNROLL for (int tap = 0; tap < RECUR_TAPS; tap++) {
            sum = fused(load_floats(rows->taps + tap * rows->channels + at),
                        load_floats(seen[tap] + at), sum);
        }
        store_floats(out + at, silu(sum));
    }
}

static void convolve(const convolution *given) {
    convolution rows = *given;
    for (int row = 0; row < rows.row_count; row++)
        convolve_row(&rows, row, rows.outputs + row * rows.width);
    for (int row = 0; rows.length != 0 && row < rows.row_count; row++) {
        float *out = rows.outputs + row * rows.width;
        float factor = rows.length / sqrtf(sum_squares(out, rows.width) + 1e-6F);
        KEEP_ROLLED for (int at = 0; at < rows.width; at += LANES)
            store_floats(out + at, load_floats(out + at) * factor);
    }
    for (int i = 0; i < HISTORY; i++)
        memcpy(rows.after + i * rows.channels,
               convolution_input(&rows, rows.row_count - HISTORY + i),
               (size_t)rows.width * sizeof(float));
}

// ---- The delta rule ----

// Two vectors at least, for their sums to hide each other's latency.
enum { DELTA_VECTORS = WIDE_VECTORS > 1 ? WIDE_VECTORS : 2, DELTA_COLUMNS = DELTA_VECTORS * LANES };

// Where a vector of one key's memory lies, from the start of the first slab.
ALWAYS_INLINE size_t memory_at(size_t key_size, size_t key, int vector) {
    return (vector / WIDE_VECTORS * key_size + key) * MAX_LANES + vector % WIDE_VECTORS * LANES;
}

typedef struct slab_sums {
    floats recalled[DELTA_VECTORS]; // key . S for the next row, before its decay
    floats answers[DELTA_VECTORS];  // query . S
} slab_sums;

ALWAYS_INLINE slab_sums recall(const delta_rows *rows, int vectors, const float *memory) {
    size_t size = (size_t)rows->key_size;
    slab_sums sums = {0};
    KEEP_ROLLED for (size_t k = 0; k < size; k++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            sums.recalled[v] = fused(splat(rows->keys[k]),
                                     load_floats(memory + memory_at(size, k, v)), sums.recalled[v]);
        }
    }
    return sums;
}

// One pass over the memory writes a row into it, answers that row, and recalls for the next. The
// last row has no next, and fetches the following slabs instead.
ALWAYS_INLINE slab_sums learn(const delta_rows *rows, int vectors, int row, bool last,
                              const floats changes[], const float *from, float *to) {
    size_t size = (size_t)rows->key_size;
    const float *key = rows->keys + row * size, *query = rows->queries + row * size;
    float decay = rows->decays[row];
    slab_sums sums = {0};
    KEEP_ROLLED for (size_t k = 0; k < size; k++) {
        floats written = splat(key[k]), asked = splat(query[k]);
        floats next = splat(last ? 0 : key[size + k]);
        UNROLL for (int v = 0; v < vectors; v++) {
            size_t at = memory_at(size, k, v);
            floats held = fused(written, changes[v], load_floats(from + at) * decay);
            store_floats(to + at, held);
            sums.answers[v] = fused(asked, held, sums.answers[v]);
            if (!last)
                sums.recalled[v] = fused(next, held, sums.recalled[v]);
            else if (v % WIDE_VECTORS == 0)
                __builtin_prefetch(from + at + size * vectors * LANES);
        }
    }
    return sums;
}

ALWAYS_INLINE void advance_columns(const delta_rows *rows, int vectors, int column) {
    const float *from = rows->before + column * rows->key_size;
    float *to = rows->after + column * rows->key_size;
    slab_sums sums = recall(rows, vectors, from);
    for (int row = 0; row < rows->row_count; row++, from = to) {
        float *values = rows->values + row * rows->value_size + column;
        floats changes[DELTA_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) {
            changes[v] = (load_floats(values + v * LANES) - sums.recalled[v] * rows->decays[row]) *
                         rows->strengths[row];
        }
        sums = row + 1 < rows->row_count ? learn(rows, vectors, row, false, changes, from, to)
                                         : learn(rows, vectors, row, true, changes, from, to);
        UNROLL for (int v = 0; v < vectors; v++) store_floats(values + v * LANES, sums.answers[v]);
    }
}

static void advance(const delta_rows *given) {
    delta_rows rows = *given;
    int column = 0;
    for (; column + DELTA_COLUMNS <= rows.value_size; column += DELTA_COLUMNS)
        advance_columns(&rows, DELTA_VECTORS, column);
    if ((int)DELTA_COLUMNS > MAX_LANES && column < rows.value_size)
        advance_columns(&rows, WIDE_VECTORS, column);
}
