// A strip of float weights times some tokens. Each block is summed column by column, and then
// added to the total.
//
// An instruction set may define DOT_BF16 or DOT_INT16, with a dot_bf16 or dot_int16 that adds two
// products to each lane.
#pragma once

#include "backend/cpu/kernel/vector.h"

enum { FLOAT_PREFETCH_SHARE = 4 }; // bytes for each column of a full tile

ALWAYS_INLINE int float_bytes(layout_id id) {
    return id == LAYOUT_F16 || id == LAYOUT_BF16 ? 2 : 4;
}

ALWAYS_INLINE floats load_weights(layout_id id, const uint8_t *weights) {
    return float_bytes(id) == 4 ? load_floats(weights)
           : id == LAYOUT_BF16  ? load_bf16(weights)
                                : load_f16(weights);
}

ALWAYS_INLINE floats add_products(layout_id id, floats sums, floats weights, floats inputs) {
#if defined(DOT_BF16)
    if (id == LAYOUT_BF16_PAIRS)
        return dot_bf16(sums, weights, inputs);
#endif
#if defined(DOT_INT16)
    if (id == LAYOUT_INT16_PAIRS)
        return (floats)dot_int16((ints)sums, (words)weights, (words)inputs);
#endif
    (void)id;
    return fused(weights, inputs, sums);
}

typedef struct float_tile {
    const uint8_t *block;
    int columns; // or pairs of them
    const float_block *inputs;
    floats (*totals)[STRIP_VECTORS];
    const uint8_t *ahead; // weights to prefetch meanwhile
} float_tile;

// Full tiles are slow enough to fetch the next block a share at a time, and the next tile's inputs.
ALWAYS_INLINE void prefetch_for_column(int tokens, const float_tile *work, ptrdiff_t column,
                                       int column_bytes) {
    if (tokens < FLOAT_TOKENS) {
        prefetch(work->ahead + column * column_bytes, column_bytes);
        return;
    }
    prefetch_far(work->ahead + column * FLOAT_PREFETCH_SHARE, 1);
    __builtin_prefetch((const uint8_t *)(work->inputs + tokens) + column * tokens * sizeof(float));
}

// Integer sums ride in float vectors until here.
ALWAYS_INLINE floats block_result(layout_id id, const float_tile *work, int token, int vector,
                                  floats sums) {
    if (id != LAYOUT_INT16_PAIRS)
        return sums;
    const float *scales = (const float *)work->block + work->columns * STRIP_ROWS;
    return to_floats((ints)sums) * load_floats(scales + vector * LANES) * work->inputs[token].scale;
}

// Multiplies the block with the next `tokens` tokens, and moves on past them.
ALWAYS_INLINE void run_float_tile(layout_id id, int tokens, float_tile *work) {
    int column_bytes = float_bytes(id) * STRIP_ROWS;
    floats parts[FLOAT_TOKENS][STRIP_VECTORS] = {0};
    KEEP_ROLLED for (ptrdiff_t column = 0; column < work->columns; column++) {
        prefetch_for_column(tokens, work, column, column_bytes);
        floats weights[STRIP_VECTORS];
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            weights[v] =
                load_weights(id, work->block + column * column_bytes + v * LANES * float_bytes(id));
        }
        UNROLL for (int t = 0; t < tokens; t++) {
            floats x = (floats)splat_word(&work->inputs[t].values[column]);
            UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
                parts[t][v] = add_products(id, parts[t][v], weights[v], x);
            }
        }
    }
    UNROLL for (int t = 0; t < tokens; t++) {
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            work->totals[t][v] += block_result(id, work, t, v, parts[t][v]);
        }
    }
    work->inputs += tokens;
    work->totals += tokens;
}

ALWAYS_INLINE void multiply_floats(layout_id id, const strip_product *product) {
    memset(product->results, 0, (size_t)product->token_count * STRIP_ROWS * sizeof(float));
    bool scaled = id == LAYOUT_INT16_PAIRS;
    int together = scaled || id == LAYOUT_BF16_PAIRS ? 2 : 1;
    size_t block_size = (size_t)float_bytes(id) * STRIP_ROWS * (BLOCK_COLUMNS / together + scaled);
    for (size_t block = 0; block * BLOCK_COLUMNS < (size_t)product->columns; block++) {
        float_tile work = {
            .block = product->weights + block * block_size,
            .columns = MIN(product->columns - (int)block * BLOCK_COLUMNS, BLOCK_COLUMNS) / together,
            .inputs = (const float_block *)product->inputs + block * product->input_stride,
            .totals = (void *)product->results,
        };
        work.ahead = work.block + block_size;
        int left = product->token_count;
        KEEP_ROLLED for (; left >= FLOAT_TOKENS; left -= FLOAT_TOKENS) {
            run_float_tile(id, FLOAT_TOKENS, &work);
            work.ahead =
                MIN(work.ahead + work.columns * FLOAT_PREFETCH_SHARE, work.block + 2 * block_size);
        }
        work.ahead = work.block + product->prefetch_lead;
        UNROLL for (int bit = 3; bit >= 0; bit--) {
            if (1 << bit < FLOAT_TOKENS && left & 1 << bit)
                run_float_tile(id, 1 << bit, &work);
        }
    }
}
