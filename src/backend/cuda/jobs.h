// The arguments of the GPU's kernels, and the tables that they read. Host and device both compile
// this file. Every pointer in it is an address on the device.
#pragma once

#include "backend/pack/layout.h"
#include "plan/batch.h"

enum {
    WARP_LANES = 32,
    GPU_STRIP_ROWS = 32,
    JOB_MAX_PARTS = 3,
    ROW_THREADS = 256, // of the kernels that give each row a block
    DOT_MAX_WARPS = 16,
    DOT_WARP_CHUNKS = 4, // that a warp takes at once
    NARROW_TOKENS = 32,
    NARROW_WARPS = 8, // which share one strip's columns
    WIDE_TOKENS = 128,
    WIDE_WARPS = 4, // with a strip each
    ATTEND_WARPS = 4,
    ATTEND_QUERIES = 16,
    ATTEND_SLOTS = 32, // that a warp takes at once
    ATTEND_MAX_SIZE = 256,
    PICK_THREADS = 512,
    READ_BLOCK_WORDS = 32 * ROW_THREADS,
};

// ---- A step's tables. Grids may be larger than a step, so kernels read the true counts here. ----

enum { TOKEN_JUST_PICKED = -1 };

typedef struct step_counts {
    int32_t rows;
    int32_t outputs;
    int32_t tiles;
    int32_t runs;
} step_counts;

// Where a row's key and value go.
typedef struct step_row {
    int32_t page;
    int32_t slot;
    int32_t position;
    int32_t offset;    // of its kv_run
    int32_t last_seen; // the last position that it attends to
} step_row;

// A few consecutive rows of one sequence, and the runs that they can see.
typedef struct step_tile {
    int32_t first_row;
    int32_t row_count;
    int32_t first_run;
    int32_t run_count;
} step_tile;

typedef struct step_run {
    kv_run run;
    int32_t position; // of its first slot
} step_run;

typedef struct step_pick {
    pick_rule rule;
    float fraction; // the random draw
} step_pick;

// ---- Matrices ----

#define GPU_LAYOUTS(X) QUANTISED_LAYOUTS(X) X(F16_PAIRS, ) X(BF16_PAIRS, ) X(F32, )

typedef struct strips {
    const uint8_t *data;
    size_t strip_size;
    uint32_t levels[4]; // sixteen bytes
    float unit;
    int32_t zero;
} strips;

typedef struct embed_job {
    strips table;
    const int32_t *row_count;
    const int32_t *tokens;
    const int32_t *picked; // by the step before
    float *output;
    int32_t columns;
} embed_job;

// A projection's input. The tensor cores read it as `halves`, which prepare writes.
typedef struct input_rows {
    const int32_t *row_count;
    const float *values;
    const float *norm; // or NULL
    uint16_t *halves;  // [columns / 32][capacity][32]
    float *scales;     // of each row's halves
    int32_t capacity;
    int32_t columns;
    float epsilon;
} input_rows;

typedef enum part_ending {
    PART_STORE,
    PART_ADD,
    PART_GATE,
    PART_GELU,
    PART_GELU_TANH,
    PART_GELU_QUICK,
} part_ending;

// One matrix of a launch. A gate's two cover the same strips, and run one after the other.
typedef struct project_part {
    strips weights;
    const float *bias; // or NULL
    float *output;
    int32_t rows;
    int32_t first_strip; // in the grid
    int32_t ending;      // PART_GATE multiplies by the SiLU of what the output holds
} project_part;

typedef struct project_job {
    input_rows input;
    project_part parts[JOB_MAX_PARTS];
    int32_t part_count;
    int32_t output_stride;
} project_job;

// A row of `to` takes as many rows of `from` as fill it. The two may be the same.
typedef struct keep_job {
    const int32_t *output_count;
    const int32_t *output_rows;
    const float *from;
    float *to;
    int32_t from_width;
    int32_t to_width;
} keep_job;

typedef struct layer_norm_job {
    const int32_t *row_count;
    const float *input;
    float *output;
    const float *weights;
    const float *bias;
    int32_t width;
    float epsilon;
} layer_norm_job;

// ---- Attention ----

// One KV head's share of a page, with each tensor-core operand's 32 items side by side:
//     keys:    f16 or i8 [size / 32][KV_PAGE_TOKENS][32]
//     values:  f16 or i8 [KV_PAGE_TOKENS / 32][size][32]
// A side of i8 is followed by its scales, f32 [size / 32][KV_PAGE_TOKENS].
typedef struct head_layout {
    int32_t size; // the head's, padded with zeros to 64, 128 or 256
    bool int8_keys;
    bool int8_values;
} head_layout;

ALWAYS_INLINE int side_bytes(int size, bool int8) {
    return size * KV_PAGE_TOKENS / 32 * (int8 ? 32 + 4 : 64);
}

ALWAYS_INLINE int head_bytes(head_layout head) {
    return side_bytes(head.size, head.int8_keys) + side_bytes(head.size, head.int8_values);
}

ALWAYS_INLINE int key_item(int slot, int dimension) {
    return (dimension / 32 * KV_PAGE_TOKENS + slot) * 32 + dimension % 32;
}

ALWAYS_INLINE int value_item(int size, int slot, int dimension) {
    return (slot / 32 * size + dimension) * 32 + slot % 32;
}

// In bytes from the side's start.
ALWAYS_INLINE int scale_place(int size, int slot, int dimension) {
    return size * KV_PAGE_TOKENS + (dimension / 32 * KV_PAGE_TOKENS + slot) * 4;
}

// A partial is head_layout.size weighted values, the largest score, and the weights' sum.
enum { PARTIAL_EXTRA = 2 };

typedef struct head_norm {
    const float *weights; // or NULL
    float epsilon;
} head_norm;

typedef struct attend_job {
    const step_counts *counts;
    const step_row *rows;
    const step_tile *tiles;
    const step_run *runs;
    const float *input;
    float *output;
    uint16_t *queries; // [row][head][layout.size], rotated for the row's own offset
    float *partials;   // [row][head][split]
    uint8_t *pages;    // the layer's place in the first page
    size_t page_size;
    const uint64_t *speeds; // of each pair's rotation, in 2^-64 turns a position
    head_norm query_norm;
    head_norm key_norm;
    head_layout layout;
    int32_t heads;
    int32_t kv_heads;
    int32_t head_size;
    int32_t turned_dims;
    bool adjacent_pairs;
    float magnitude;
    float scale; // of the scores, for powers of two
    int32_t window;
    int32_t tile_warps; // for a tile's queries of one KV head
    int32_t splits;     // warps that share those queries' context
} attend_job;

// ---- The rest ----

typedef struct pick_job {
    const int32_t *output_count;
    const step_pick *picks;
    float *logits;
    int32_t *picked;
    int32_t vocabulary_size;
} pick_job;

typedef struct read_job {
    uint32_t *words; // READ_BLOCK_WORDS for each block
} read_job;
