// The arguments of the GPU's kernels, and the tables that they read. Host and device both compile
// this file. Every pointer in it is an address on the device.
#pragma once

#include "backend/pack/layout.h"
#include "plan/batch.h"

enum {
    WARP_LANES = 32,
    GPU_STRIP_ROWS = 32,
    JOB_MAX_PARTS = 4,
    LOAD_FLOATS = 4,   // that a thread reads at once, so rows start at multiples of it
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
    ATTEND_SLAB = 128, // the most dimensions of a head that one warp takes
    ATTEND_MAX_SIZE = ATTEND_WARPS * ATTEND_SLAB,
    ROUTE_MAX_EXPERTS = 1024,
    RECUR_COLUMNS = 16, // of a head's memory, for each block
    RECUR_THREADS = 128,
    PICK_THREADS = 512,
    READ_BLOCK_WORDS = 32 * ROW_THREADS,
};

// ---- A step's tables. Grids may be larger than a step, so kernels read the true counts here. ----

enum { TOKEN_JUST_PICKED = -1 };

typedef struct step_counts {
    int32_t rows;
    int32_t tiles;
    int32_t spans;
} step_counts;

typedef struct step_row {
    int32_t run; // its key and value go to a slot of this one's page
    int32_t slot;
    int32_t position;
    int32_t offset;    // of its kv_run
    int32_t last_seen; // the last position that it attends to
    int32_t shifts[ROPE_AXES];
    int32_t state; // the page for the state after it, or NO_PAGE if that is not kept
    int32_t adapter;
} step_row;

// A few neighbouring rows of one sequence, and that sequence's runs.
typedef struct step_tile {
    int32_t first_row;
    int32_t row_count;
    int32_t first_run;
    int32_t run_count;
    int32_t last_seen; // by any of them
} step_tile;

typedef struct step_span {
    int32_t first_row;
    int32_t row_count;
    int32_t state; // before it; NO_PAGE for zeros
} step_span;

typedef struct step_run {
    kv_run run;
    int32_t position; // of its first slot
} step_run;

typedef struct step_pick {
    pick_rule rule;
    float fraction; // the random draw
} step_pick;

// ---- Rows ----

typedef struct row_array {
    float *values;
    int32_t stride;
} row_array;

ALWAYS_INLINE float *row_at(row_array rows, int row) {
    return rows.values + (size_t)row * rows.stride;
}

// As plan.h's `activation`.
typedef enum curve_kind {
    CURVE_NONE,
    CURVE_GELU,
    CURVE_GELU_TANH,
    CURVE_GELU_QUICK,
    CURVE_SILU,
    CURVE_SIGMOID,
    CURVE_TANH,
} curve_kind;

// How a result meets what its place holds.
typedef enum merge_kind { MERGE_STORE, MERGE_ADD, MERGE_MULTIPLY } merge_kind;

typedef struct norm_weights {
    const float *weights; // or NULL
    float epsilon;
} norm_weights;

// A row of `to` takes as many rows of `from` as fill it. The two may be the same.
typedef struct keep_job {
    const int32_t *output_count;
    const int32_t *output_rows;
    row_array from;
    row_array to;
    int32_t from_width;
    int32_t to_width;
    int32_t turns; // blocks that share a column's rows
} keep_job;

typedef struct layer_norm_job {
    const int32_t *row_count;
    row_array input;
    row_array output;
    norm_weights norm;
    const float *bias;
    int32_t width;
} layer_norm_job;

typedef struct combine_job {
    const int32_t *row_count; // or NULL, if the grid is exact
    const int32_t *tokens;    // unless NULL, rows that have one are skipped
    row_array input;
    row_array output;
    norm_weights norm;
    int32_t width;
    int32_t run_width; // that a block takes
    bool norms;        // each run
    bool spreads;
    curve_kind curve;
    merge_kind merge;
    float input_scale;
    float output_scale;
} combine_job;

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
    row_array output;
    int32_t columns;
    float scale;
} embed_job;

// A projection's input, whose rows are its tokens. The tensor cores read it as `halves`, which
// prepare writes. For experts, a row stands for one token in each that it has chosen.
typedef struct input_rows {
    const int32_t *row_count;
    row_array rows;
    norm_weights norm;
    uint16_t *halves;     // [columns / 32][capacity][32]
    float *scales;        // of each token's halves
    const int32_t *slots; // [row][copies]: its tokens' places in those; NULL for the row's own
    int32_t copies;
    int32_t capacity;
    int32_t columns;
} input_rows;

// One matrix of a launch. A gate's two cover the same strips, and run one after the other.
typedef struct project_part {
    strips weights;
    const float *bias; // or NULL
    float *output;
    int32_t rows;        // of each expert, in a stack
    int32_t first_strip; // in the grid
    float limit;         // as in an experts_op
    curve_kind curve;
    merge_kind merge;
} project_part;

// Neighbouring tokens that go through one expert. Those that a step does not need have none.
typedef struct token_group {
    int32_t expert;
    int32_t first;
    int32_t count;
} token_group;

typedef struct project_job {
    input_rows input;
    project_part parts[JOB_MAX_PARTS];
    int32_t part_count;
    int32_t output_stride;
    const token_group *groups; // NULL unless the matrices are stacks
    const step_row *rows;
    int32_t adapter; // unless 0, other rows are left alone
} project_job;

// ---- Experts. Choice number row * chosen + i is the row's i-th best. ----

typedef struct experts_job {
    const int32_t *row_count;
    row_array scores;
    row_array results; // one for each slot
    row_array output;
    const float *scales;  // or NULL
    token_group *choices; // each as a group of its own
    float *shares;
    int32_t *slots; // of each choice, once they are sorted by expert
    int32_t *slot_count;
    token_group *groups; // of slots
    int32_t most_groups;
    int32_t group_tokens;
    int32_t count;
    int32_t chosen;
    int32_t width;
    bool weighs_all;
} experts_job;

// ---- Recurrence ----

// A layer's state is its history, f32 [RECUR_HISTORY][channels], and then its memory, f32
// [value_heads][value_size][key_size].
enum { RECUR_HISTORY = 3 };

typedef struct recur_job {
    const step_counts *counts;
    const step_row *rows;
    const step_span *spans;
    row_array input;
    row_array output;
    uint8_t *states; // the layer's place in the first page
    size_t page_size;
    const float *convolution;
    const float *decay_rates;
    const float *decay_biases;
    norm_weights norm;
    int32_t channels;
    int32_t key_heads;
    int32_t value_heads;
    int32_t key_size;
    int32_t value_size;
} recur_job;

// ---- Attention ----

// One KV head's share of a page, with each tensor-core operand's 32 items side by side:
//     keys:    f16 or i8 [size / 32][KV_PAGE_TOKENS][32]
//     values:  f16 or i8 [KV_PAGE_TOKENS / 32][size][32]
// A side of i8 is followed by its scales, f32 [size / 32][KV_PAGE_TOKENS].
typedef struct head_layout {
    int32_t size; // the head's, padded with zeros to 64, 96 or whole slabs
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

typedef struct attend_job {
    const step_counts *counts;
    const step_row *rows;
    const step_tile *tiles;
    const step_run *runs;
    row_array input;
    row_array output;
    uint16_t *queries; // [row][head][layout.size], rotated for the row's own offset
    float *partials;   // [row][head][split]
    uint8_t *pages;    // the layer's place in the first page
    size_t page_size;
    const uint64_t *speeds; // of each pair's rotation, in 2^-64 turns a position
    const uint8_t *axes;    // of each pair
    const float *sinks;     // or NULL
    norm_weights query_norm;
    norm_weights key_norm;
    head_layout layout;
    int32_t heads;
    int32_t kv_heads;
    int32_t head_size;
    int32_t turned_dims;
    bool adjacent_pairs;
    bool borrows;
    bool in_window_pages;
    float magnitude;
    float scale; // of the scores, for powers of two
    int32_t window;
    int32_t tile_teams; // for a tile's queries of one KV head; a team is a warp for each slab
    int32_t splits;     // teams that share those queries' context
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
