// One step's work. Prefill, decode and draft checking differ only in the length of a span.
#pragma once

#include "base/util.h"

enum { KV_PAGE_TOKENS = 64 };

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
} batch_span;

// Copies a whole page, in every layer, before the step: a shared page about to be written to.
typedef struct page_copy {
    int32_t from;
    int32_t to;
} page_copy;

typedef struct batch {
    const int32_t *tokens;
    int32_t row_count;
    const batch_span *spans; // in row order, covering every row
    int32_t span_count;
    const int32_t *output_rows; // the rows that want logits, ascending; there may be none
    int32_t output_count;
    const page_copy *copies; // done in order
    int32_t copy_count;
} batch;
