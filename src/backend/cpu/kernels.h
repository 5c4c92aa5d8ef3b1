// The table of kernels that each instruction set fills in, and the data that they work on.
//
// Every kernel adds in an order fixed by the model's shapes alone. That is why a row's result does
// not depend on the rows beside it or on the thread that computes it.
#pragma once

#include "backend/pack/matrix.h"
#include "base/error.h"
#include "plan/batch.h"
#include "plan/plan.h"

enum {
    MAX_LANES = 16,
    MAX_STRIP_ROWS = 2 * MAX_LANES,
    // From this many tokens up, it pays to unpack a block of weights once for all of them.
    EXPAND_MIN_TOKENS = 8,
};

// ---- Projections ----

// One token's inputs for one block of quantised weights.
typedef struct input_block {
    int8_t codes[BLOCK_COLUMNS];
    int32_t starts[BLOCK_MAX_GROUPS];     // what each group's integer sum starts from
    float negated_sums[BLOCK_MAX_GROUPS]; // of each group's codes, to multiply its min by
    float scales[BLOCK_CHUNKS];           // one for each span
} input_block;

// The same for float weights. The padding spreads tokens over the cache's sets.
typedef union float_block {
    float values[BLOCK_COLUMNS + MAX_LANES];
    uint16_t halves[BLOCK_COLUMNS];
    struct {
        int16_t codes[BLOCK_COLUMNS];
        float scale;
    };
} float_block;

// A group's leading quads that are multiplied in pairs. The rest are multiplied singly, since a
// mix keeps the adders and the multipliers equally busy.
enum { PAIRED_QUADS = 6 };

// One strip of weights times some tokens.
typedef struct strip_product {
    const uint8_t *weights;
    const uint8_t *levels; // 16 entries
    const input_form *form;
    int columns;
    int token_count;
    const void *inputs; // input_block or float_block, [block][input_stride]
    size_t input_stride;
    float *results;    // [token_count][strip rows], aligned to a vector
    int prefetch_lead; // how many bytes ahead of its reading to prefetch weights
} strip_product;

// What becomes of a strip's results.
typedef struct strip_ending {
    const float *results;
    const float *bias;  // or NULL
    const float *gates; // or NULL; results are multiplied by their curve
    const float *gate_bias;
    bool add;
    int row_count; // less than the strip's at the end of a matrix
    int token_count;
    float *output;
    size_t output_stride;
    activation curve;       // of the gates if there are any, or else of the results; after the bias
    float limit;            // as in experts_op
    const int32_t *targets; // each token's row of the output, or NULL for one after the other
    const float *shares;    // what each token's results are multiplied by, or NULL
} strip_ending;

// One token's row on its way into a projection.
typedef struct input_row {
    const float *values;
    int columns;
    const float *norm_weight; // or NULL
    float norm_epsilon;
    const float *next_values; // worth prefetching
} input_row;

// One run of a combine_op.
typedef struct combination {
    combine_kind kind;
    const float *input;
    float *output;
    int width;
    bool spreads;
    float factor;         // the inputs are multiplied by these three in turn
    const float *weights; // or NULL
    float input_scale;
    activation curve;
    float output_scale;
} combination;

// ---- Recurrence ----

// Some channels of consecutive rows, on their way through the convolution and SiLU.
typedef struct convolution {
    const float *inputs;
    size_t input_stride;
    int row_count;
    int width;           // a multiple of MAX_LANES
    const float *taps;   // [RECUR_TAPS][channels]
    const float *before; // [RECUR_TAPS - 1][channels]: the inputs that precede the rows
    float *after;        // the same for the next rows; it may be `before`
    size_t channels;
    float length;   // unless 0, each row is scaled to it
    float *outputs; // [row_count][width]
} convolution;

// Consecutive rows of the delta rule for one head. Its memory is cut into slabs that never meet,
// [value_size / MAX_LANES][key_size][MAX_LANES], so that one stays in the L1 cache for all rows.
typedef struct delta_rows {
    int row_count;
    int key_size;
    int value_size;
    const float *queries; // [row_count][key_size]
    const float *keys;
    float *values; // [row_count][value_size]; the outputs replace them
    const float *decays;
    const float *strengths;
    const float *before;
    float *after; // it may be `before`
} delta_rows;

// ---- Attention ----

enum { SEGMENT_RUNS = 4, TILE_QUERIES = 6, KV_SCALE_VALUES = 32 };

// One KV head's share of a page. Keys are transposed, so that a lane is a token:
//     keys:    f16 [size][KV_PAGE_TOKENS], or i8 likewise and then f32 [size / 32][KV_PAGE_TOKENS]
//     values:  f16 [KV_PAGE_TOKENS][size], or i8 likewise and then f32 [KV_PAGE_TOKENS][size / 32]
typedef struct kv_shape {
    int size; // the head's, padded with zeros to a multiple of KV_SCALE_VALUES
    bool int8_keys;
    bool int8_values;
} kv_shape;

typedef struct kv_piece {
    const uint8_t *keys;
    const uint8_t *values;
    const uint8_t *later_keys; // worth prefetching
    int32_t first_slot;
    int32_t length;
    int32_t position; // of first_slot
} kv_piece;

// Softmax attention over part of a context, not yet divided by its sum.
typedef struct partial_header {
    float max;
    float sum; // of exp(score - max); 0 when the query saw nothing
    float padding[MAX_LANES - 2];
} partial_header;

// A partial is kv_shape.size weighted values and then a partial_header.
ALWAYS_INLINE size_t partial_floats(int size) {
    return (size_t)size + sizeof(partial_header) / sizeof(float);
}

// A few queries of one KV head against one segment of their sequence.
typedef struct attention_tile {
    kv_shape shape;
    const kv_piece *pieces;
    int piece_count;
    int query_count;
    const float *queries; // [query_count][size], rotated and scaled
    const int32_t *from;  // each query sees positions from <= p < to
    const int32_t *to;
    float *partials; // one for each query
} attention_tile;

typedef struct cpu_kernels {
    int strip_rows;
    bool signed_bytes; // weights of reach 255 are multiplied as signed, without a zero
    bool pairs;        // many tokens use paired products, where the layout allows
    float (*sum_squares)(const float *values, int count);
    void (*layer_norm)(const input_row *row, const float *bias, float *out);
    // Writes one block every `stride` blocks of `blocks`.
    void (*prepare)(const input_row *row, const input_form *form, void *blocks, size_t stride);
    void (*multiply[LAYOUT_COUNT])(const strip_product *product); // the PAIRS may be NULL
    void (*finish)(const strip_ending *ending);
    void (*combine)(const combination *run);
    void (*convolve)(const convolution *rows);
    void (*advance)(const delta_rows *rows);
    void (*store_kv)(kv_shape shape, const float *key, const float *value, int slot, uint8_t *keys,
                     uint8_t *values);
    void (*attend)(const attention_tile *tile);
    // Folds the partial of the next segment into that of the segments before it.
    void (*merge)(float *total, const float *next, int size);
} cpu_kernels;

static inline packing packing_for(const cpu_kernels *kernels) {
    return (packing){.strip_rows = kernels->strip_rows,
                     .signed_bytes = kernels->signed_bytes,
                     .bf16_pairs = kernels->multiply[LAYOUT_BF16_PAIRS] != NULL};
}

typedef struct kernel_set {
    const char *name;
    unsigned needs; // cpu_features
    const cpu_kernels *kernels;
} kernel_set;

// Fastest first, ending with a NULL name.
extern const kernel_set kernel_sets[];

// name is NULL for the fastest set that the CPU can run.
const kernel_set *kernel_set_choose(const char *name, unsigned features, brisk_error *error);
