// A strip of quantised weights times some tokens.
//
// For a few tokens, weights are unpacked in registers on their way from memory. For many, each
// block is first expanded into the L1 cache. Both run the same arithmetic on every output:
//     group:  part  += integer sum * scale;  part += -(sum of codes) * min
//     span:   total += part * input scale
#pragma once

#include "backend/cpu/kernel/dot.h"

enum { EXPANDED_PREFETCH_BYTES = 5 * STRIP_ROWS }; // for each chunk of each tile

typedef floats tile_results[STRIP_VECTORS];

// A block of a strip, and the tokens that meet it next.
typedef struct tile {
    const uint8_t *block;
    const expanded_group *expanded;
    const uint8_t *levels;
    int chunk_count;
    const input_block *inputs;
    tile_results *totals;
    ptrdiff_t lead; // from the block to the weights to prefetch meanwhile
} tile;

ALWAYS_INLINE void add_group(variant kind, const tile *work, int chunk, int half, bool first,
                             tile_results parts[]) {
    weight_group group = {NULL, work->block, work->levels, true, work->lead, chunk, half};
    int index = group_index(kind.shape, group);
    if (kind.expanded)
        group.expanded = &work->expanded[index];
    // A start is zero unless weights were raised to make them unsigned, or products are paired.
    bool starts = kind.paired || !(kind.shape.has_min || (SIGNED_BYTES && kind.shape.reach == 255));
    tile_sums sums[TILE_TOKENS];
    UNROLL for (int t = 0; t < kind.tokens; t++) {
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            sums[t][v] = (kind.paired ? group.expanded->starts[v] : (ints){0}) +
                         (starts ? work->inputs[t].starts[index] : 0);
        }
    }
    dot_group(kind, group, work->inputs, sums);
    UNROLL for (int t = 0; t < kind.tokens; t++) {
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            floats sum = to_floats(sums[t][v]), scale = weight_factor(kind, group, false, v);
            parts[t][v] = first ? sum * scale : fused(sum, scale, parts[t][v]);
            if (kind.shape.has_min)
                parts[t][v] = fused(splat(work->inputs[t].negated_sums[index]),
                                    weight_factor(kind, group, true, v), parts[t][v]);
        }
    }
}

// Unpacking prefetches the codes; this takes the rest.
ALWAYS_INLINE void prefetch_chunk(variant kind, const tile *work, int chunk) {
    const uint8_t *ahead = work->block + work->lead;
    if (!kind.expanded) {
        prefetch(chunk_of(kind.shape, (weight_group){.block = ahead, .chunk = chunk}),
                 chunk_header_bytes(kind.shape) * STRIP_ROWS);
        return;
    }
    prefetch(ahead + chunk * EXPANDED_PREFETCH_BYTES, EXPANDED_PREFETCH_BYTES);
    int share = kind.tokens * (int)sizeof(input_block) / BLOCK_CHUNKS;
    prefetch((const uint8_t *)(work->inputs + 2 * kind.tokens) + chunk * share, share);
}

ALWAYS_INLINE void add_span(variant kind, const tile *work, int span, tile_results totals[]) {
    int chunks = kind.shape.span / CHUNK_COLUMNS;
    tile_results parts[TILE_TOKENS] = {0};
    KEEP_ROLLED for (int chunk = span * chunks; chunk < (span + 1) * chunks; chunk++) {
        prefetch_chunk(kind, work, chunk);
        add_group(kind, work, chunk, 0, chunks == 1, parts);
        if (kind.shape.group < CHUNK_COLUMNS)
            add_group(kind, work, chunk, 1, false, parts);
    }
    UNROLL for (int t = 0; t < kind.tokens; t++) {
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            totals[t][v] = fused(parts[t][v], splat(work->inputs[t].scales[span]), totals[t][v]);
        }
    }
}

// Multiplies the block with the next kind.tokens tokens, and moves on past them.
ALWAYS_INLINE void run_tile(variant kind, tile *work) {
    if (kind.shape.nested) {
        KEEP_ROLLED for (int span = 0; span < BLOCK_COLUMNS / kind.shape.span; span++) {
            add_span(kind, work, span, work->totals);
        }
    } else { // parts last for one group only, which leaves registers for the totals
        tile_results totals[TILE_TOKENS];
        memcpy(totals, work->totals, (size_t)kind.tokens * sizeof *totals);
        KEEP_ROLLED for (int span = 0; span < work->chunk_count; span++) {
            add_span(kind, work, span, totals);
        }
        memcpy(work->totals, totals, (size_t)kind.tokens * sizeof *totals);
    }
    work->inputs += kind.tokens;
    work->totals += kind.tokens;
}

ALWAYS_INLINE void expand_group(variant kind, weight_group group, int limit, expanded_group *out) {
    variant packed = {.shape = kind.shape};
    UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
        out->scales[v] = weight_factor(packed, group, false, v);
        if (kind.shape.has_min)
            out->mins[v] = weight_factor(packed, group, true, v);
        UNROLL for (int q = 0; q < kind.shape.group / 4; q++) {
            out->quads[q][v] = weight_quad(packed, group, q, v);
        }
#if PAIRS
        if (kind.paired)
            out->starts[v] = paired_start(out, limit, v);
#endif
    }
    (void)limit;
}

ALWAYS_INLINE void run_expanded(layout shape, bool paired, const strip_product *product,
                                tile work) {
    variant many = {shape, TILE_TOKENS, true, paired}, one = {shape, 1, true, paired};
    expanded_group groups[BLOCK_MAX_GROUPS];
    KEEP_ROLLED for (int chunk = 0; chunk < work.chunk_count; chunk++) {
        UNROLL for (int half = 0; half < CHUNK_COLUMNS / shape.group; half++) {
            weight_group group = {
                .block = work.block, .levels = work.levels, .chunk = chunk, .half = half};
            expand_group(many, group, product->form->limit, &groups[group_index(shape, group)]);
        }
    }
    work.expanded = groups;
    // The first tiles each fetch a share of the next block.
    work.lead = block_bytes(shape) * STRIP_ROWS;
    ptrdiff_t enough = 2 * work.lead;
    int left = product->token_count;
    KEEP_ROLLED for (; left >= TILE_TOKENS; left -= TILE_TOKENS) {
        run_tile(many, &work);
        work.lead = MIN(work.lead + BLOCK_CHUNKS * EXPANDED_PREFETCH_BYTES, enough);
    }
    KEEP_ROLLED for (; left > 0; left--) run_tile(one, &work);
}

ALWAYS_INLINE void run_direct(layout shape, int token_count, tile work) {
    prefetch(work.block + work.lead, block_header_bytes(shape) * STRIP_ROWS);
    int left = token_count;
    KEEP_ROLLED for (; left >= DIRECT_TOKENS; left -= DIRECT_TOKENS) {
        run_tile((variant){shape, DIRECT_TOKENS, false, false}, &work);
    }
    if (DIRECT_TOKENS > 3 && left == 3)
        run_tile((variant){shape, 3, false, false}, &work);
    else if (DIRECT_TOKENS > 2 && left == 2)
        run_tile((variant){shape, 2, false, false}, &work);
    else if (DIRECT_TOKENS > 1 && left == 1)
        run_tile((variant){shape, 1, false, false}, &work);
}

FOR_EACH_LAYOUT void multiply_quantised(layout shape, const strip_product *product) {
    memset(product->results, 0, (size_t)product->token_count * sizeof(tile_results));
    bool pairs = PAIRS && can_pair(shape);
    uint8_t levels[16];
    memcpy(levels, product->levels, sizeof levels);
    tile work = {.block = product->weights,
                 .levels = levels,
                 .inputs = product->inputs,
                 .lead = product->prefetch_lead,
                 .totals = (tile_results *)product->results};
    for (int left = product->columns / CHUNK_COLUMNS; left > 0; left -= BLOCK_CHUNKS) {
        work.chunk_count = MIN(left, BLOCK_CHUNKS);
        if (pairs ? product->form->paired : product->token_count >= EXPAND_MIN_TOKENS)
            run_expanded(shape, pairs, product, work);
        else
            run_direct(shape, product->token_count, work);
        work.block += block_bytes(shape) * STRIP_ROWS;
        work.inputs += product->input_stride;
    }
}
