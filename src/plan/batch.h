// One step's work. Prefill, decode and draft checking differ only in the length of a span.
#pragma once

#include "base/util.h"

enum { KV_PAGE_TOKENS = 64, NO_PAGE = -1, ROPE_AXES = 3 };

// What a backend keeps of sequences, in three pools, each numbered from 0.
typedef enum page_kind {
    PAGE_FULL,   // keys and values
    PAGE_WINDOW, // those of the layers with a window, if backend_config.window_pages is not 0
    PAGE_STATE,  // the recurrent layers' state after some token
    PAGE_KINDS,
} page_kind;

// A page table entry: consecutive tokens of a sequence, in consecutive slots of one page.
//
// A sequence that was never cut has position p in slot p % KV_PAGE_TOKENS of entry
// p / KV_PAGE_TOKENS, with no offset. That is what makes its logits independent of the cache.
typedef struct kv_run {
    int32_t page;
    int32_t first_slot;
    int32_t length;
    // The key at position p is stored rotated for p + offset, and queries meet it rotated for their
    // own position plus offset. So cutting tokens out of a sequence only edits its page table.
    int32_t offset;
    // With the same slots. It may be NO_PAGE if the run is behind the window of every row.
    int32_t window_page;
} kv_run;

// Consecutive rows of the batch that extend one sequence.
typedef struct batch_span {
    int32_t first_row;
    int32_t row_count;
    int32_t position; // of the first row: the number of tokens before it
    // Holds position + row_count tokens, or more; the rows' keys and values are written to their
    // slots. Earlier slots were written in earlier steps.
    const kv_run *runs;
    int32_t run_count;
    int32_t state;   // the page that holds it after the tokens before; not read at position 0
    int32_t adapter; // 0 for none
} batch_span;

// Where a row of an image, or one after an image, lies and what it sees.
typedef struct row_geometry {
    int32_t shifts[ROPE_AXES]; // added to its position for RoPE
    int32_t sees_ahead;        // so many later rows, which are in its span
} row_geometry;

// Copies a whole page, in every layer, before the step: a shared page about to be written to.
typedef struct page_copy {
    int32_t from;
    int32_t to;
    page_kind kind; // never PAGE_STATE
} page_copy;

typedef struct token_bias {
    int32_t token;
    float value; // -INFINITY bans
} token_bias;

enum { PICK_MAX_TOP_K = 128, PICK_MAX_BIASES = 8, PICK_FAILED = -1 };

// How a backend that can is to pick an output's token, in place of giving its logits.
typedef struct pick_rule {
    uint64_t stream; // of random numbers, for mix_fraction
    int32_t draw;    // the one to use
    int32_t top_k;   // 1 takes the likeliest, and 0 asks for the logits after all
    float top_p;
    float min_p;
    float temperature;
    int32_t bias_count;
    token_bias biases[PICK_MAX_BIASES];
} pick_rule;

typedef struct batch {
    const int32_t *tokens;
    int32_t row_count;
    const batch_span *spans; // in row order, covering every row
    int32_t span_count;
    const int32_t *output_rows; // the rows that want logits, ascending; there may be none
    int32_t output_count;
    const page_copy *copies; // done in order
    int32_t copy_count;
    const pick_rule *picks; // one for each output, or NULL
    // The next batch will probably give each span the token picked for it, and nothing else. The
    // backend may start on that, and so write to the slot after each span's last, but to no state.
    bool continues;
    // NULL, or for each row NULL or its values for PLAN_INPUT_BUFFER. A token that stands for such
    // a row is below -1.
    const float *const *inputs;
    const row_geometry *geometry; // one for each row, or NULL for all zero
    // For each row, the page that holds the state after it, or NULL for its span's. So a span that
    // moves on to another page leaves a checkpoint behind, with no copy. It never returns to a
    // page, and no other span reads one that it writes.
    const int32_t *states;
    // An encoder can take one batch in several steps, each going on from the op where the last
    // stopped. Only the step that ends the plan has outputs. end_op is 0 for that one.
    int32_t first_op;
    int32_t end_op;
} batch;
