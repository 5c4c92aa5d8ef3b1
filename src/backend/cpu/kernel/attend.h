// Attention of a few queries over one segment: scores, softmax weights, weighted values.
//
// A key that a query cannot see gets a weight of exactly zero, which leaves every sum as it was.
// So a query's partial does not depend on which other queries share its tile.
#pragma once

#include "backend/cpu/kernel/kv.h"

enum { ATTEND_LANES = ATTEND_VECTORS * LANES, SEGMENT_SLOTS = SEGMENT_RUNS * KV_PAGE_TOKENS };

// Weights below exp(-FAINTEST) are dropped, before they can become slow subnormal numbers.
static const float FAINTEST = 50;

typedef struct slot_range {
    int first;
    int end;
} slot_range;

typedef struct segment {
    _Alignas(floats) float weights[TILE_QUERIES][SEGMENT_SLOTS]; // scores at first
    slot_range slots[SEGMENT_RUNS]; // those that some query sees, in each piece
} segment;

static slot_range visible_slots(const kv_piece *piece, int32_t from, int32_t to) {
    int first = MIN(MAX(from - piece->position, 0), piece->length);
    int end = MIN(MAX(to - piece->position, first), piece->length);
    return (slot_range){piece->first_slot + first, piece->first_slot + end};
}

ALWAYS_INLINE void score_keys(const attention_tile *tile, int queries, bool int8, int piece,
                              int slot, segment *out) {
    const kv_piece *kv = &tile->pieces[piece];
    size_t size = (size_t)tile->shape.size;
    int step = ATTEND_LANES * (int8 ? 1 : 2);
    const uint8_t *ahead = kv->values + slot / ATTEND_LANES * size * step;
    floats scores[TILE_QUERIES][ATTEND_VECTORS] = {0};
    KEEP_ROLLED for (size_t d = 0; d < size; d++) {
        prefetch_far(ahead + d * step, step);
        floats keys[ATTEND_VECTORS];
        UNROLL for (int v = 0; v < ATTEND_VECTORS; v++) {
            keys[v] = load_keys(kv->keys, int8, size, d, (size_t)slot + v * LANES);
        }
        UNROLL for (int q = 0; q < queries; q++) {
            floats query = splat(tile->queries[q * size + d]);
            UNROLL for (int v = 0; v < ATTEND_VECTORS; v++) {
                scores[q][v] = fused(query, keys[v], scores[q][v]);
            }
        }
    }
    UNROLL for (int q = 0; q < queries; q++) {
        memcpy(&out->weights[q][piece * KV_PAGE_TOKENS + slot], scores[q], sizeof scores[q]);
    }
}

ALWAYS_INLINE floats weight_of(floats score_below_max) {
    ints faint = score_below_max < -FAINTEST;
    return (floats)((ints)exponential(larger(splat(-FAINTEST), score_below_max)) & ~faint);
}

static void hide_scores(float *scores, slot_range visible) {
    if (visible.end - visible.first == KV_PAGE_TOKENS)
        return;
    for (int slot = 0; slot < KV_PAGE_TOKENS; slot++)
        scores[slot] = slot < visible.first || slot >= visible.end ? -INFINITY : scores[slot];
}

static partial_header softmax(const attention_tile *tile, int query, float *scores) {
    int seen = 0;
    for (int piece = 0; piece < tile->piece_count; piece++) {
        slot_range visible =
            visible_slots(&tile->pieces[piece], tile->from[query], tile->to[query]);
        hide_scores(scores + piece * KV_PAGE_TOKENS, visible);
        seen += visible.end - visible.first;
    }
    int count = tile->piece_count * KV_PAGE_TOKENS;
    floats maxima = splat(-INFINITY);
    for (int slot = 0; slot < count; slot += LANES)
        maxima = larger(maxima, load_floats(scores + slot));
    float max = seen ? maxima[0] : 0;
    UNROLL for (int lane = 1; lane < LANES; lane++) max = MAX(max, maxima[lane]);

    floats sums[WIDE_VECTORS] = {0};
    for (int slot = 0; slot < count; slot += MAX_LANES) {
        UNROLL for (int v = 0; v < WIDE_VECTORS; v++) {
            floats weights = weight_of(load_floats(scores + slot + v * LANES) - max);
            store_floats(scores + slot + v * LANES, weights);
            sums[v] += weights;
        }
    }
    return (partial_header){.max = max, .sum = sum_lanes(sums)};
}

ALWAYS_INLINE void weigh_values(const attention_tile *tile, int queries, bool int8, int vectors,
                                size_t dimension, const segment *scored) {
    size_t size = (size_t)tile->shape.size;
    int step = vectors * LANES * (int8 ? 1 : 2);
    floats sums[TILE_QUERIES][ATTEND_VECTORS] = {0};
    for (int piece = 0; piece < tile->piece_count; piece++) {
        const kv_piece *kv = &tile->pieces[piece];
        const uint8_t *ahead = kv->later_keys + dimension * KV_PAGE_TOKENS * (int8 ? 1 : 2);
        size_t end = (size_t)scored->slots[piece].end;
        KEEP_ROLLED for (size_t slot = (size_t)scored->slots[piece].first; slot < end; slot++) {
            prefetch_far(ahead + slot * step, step);
            floats values[ATTEND_VECTORS];
            UNROLL for (int v = 0; v < vectors; v++) {
                values[v] = load_values(kv->values, int8, size, dimension + v * LANES, slot);
            }
            UNROLL for (int q = 0; q < queries; q++) {
                floats weight = splat(scored->weights[q][piece * KV_PAGE_TOKENS + slot]);
                UNROLL for (int v = 0; v < vectors; v++) {
                    sums[q][v] = fused(weight, values[v], sums[q][v]);
                }
            }
        }
    }
    UNROLL for (int q = 0; q < queries; q++) {
        memcpy(tile->partials + q * partial_floats((int)size) + dimension, sums[q],
               (size_t)vectors * sizeof(floats));
    }
}

ALWAYS_INLINE void score_segment(const attention_tile *tile, int queries, bool int8, segment *out) {
    for (int piece = 0; piece < tile->piece_count; piece++) {
        slot_range slots = out->slots[piece];
        for (int slot = slots.first / ATTEND_LANES * ATTEND_LANES;
             slot < slots.end && slots.first < slots.end; slot += ATTEND_LANES)
            score_keys(tile, queries, int8, piece, slot, out);
    }
}

ALWAYS_INLINE void weigh_segment(const attention_tile *tile, int queries, bool int8,
                                 const segment *scored) {
    size_t size = (size_t)tile->shape.size, dimension = 0;
    for (; dimension + ATTEND_LANES <= size; dimension += ATTEND_LANES)
        weigh_values(tile, queries, int8, ATTEND_VECTORS, dimension, scored);
    if ((int)ATTEND_LANES > KV_SCALE_VALUES && dimension < size)
        weigh_values(tile, queries, int8, ATTEND_VECTORS / 2, dimension, scored);
}

ALWAYS_INLINE void attend_queries(const attention_tile *tile, int queries, segment *work) {
    if (tile->shape.int8_keys)
        score_segment(tile, queries, true, work);
    else
        score_segment(tile, queries, false, work);
    KEEP_ROLLED for (int q = 0; q < queries; q++) {
        partial_header header = softmax(tile, q, work->weights[q]);
        memcpy(tile->partials + q * partial_floats(tile->shape.size) + tile->shape.size, &header,
               sizeof header);
    }
    if (tile->shape.int8_values)
        weigh_segment(tile, queries, true, work);
    else
        weigh_segment(tile, queries, false, work);
}

static void attend(const attention_tile *tile) {
    segment work;
    for (int piece = 0; piece < tile->piece_count; piece++)
        work.slots[piece] =
            visible_slots(&tile->pieces[piece], tile->from[0], tile->to[tile->query_count - 1]);
    if (tile->query_count == 1)
        attend_queries(tile, 1, &work);
    else if (tile->query_count == 2)
        attend_queries(tile, 2, &work);
    else if (tile->query_count == 3)
        attend_queries(tile, 3, &work);
    else if (tile->query_count == 4)
        attend_queries(tile, 4, &work);
    else if (tile->query_count == 5)
        attend_queries(tile, 5, &work);
    else
        attend_queries(tile, TILE_QUERIES, &work);
}

static void merge(float *total, const float *next, int size) {
    partial_header *into = (partial_header *)(total + size);
    const partial_header *from = (const partial_header *)(next + size);
    if (from->sum == 0)
        return;
    if (into->sum == 0) {
        memcpy(total, next, partial_floats(size) * sizeof *total);
        return;
    }
    // The side with the larger maximum keeps its scale.
    bool raised = from->max > into->max;
    const float *high = raised ? next : total, *low = raised ? total : next;
    floats fade = weight_of(splat(-fabsf(from->max - into->max)));
    for (int i = 0; i < size; i += LANES)
        store_floats(total + i, fused(load_floats(low + i), fade, load_floats(high + i)));
    into->sum = raised ? into->sum * fade[0] + from->sum : from->sum * fade[0] + into->sum;
    into->max = raised ? from->max : into->max;
}
