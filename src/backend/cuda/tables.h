// A batch as the kernels read it: one block of memory, so that one copy takes it to the GPU.
#pragma once

#include "backend/cuda/jobs.h"

typedef struct row_tables {
    step_counts *counts;
    step_row *rows;
    step_tile *tiles;
} row_tables;

typedef struct step_tables {
    int32_t *tokens; // first, so that the rest can be compared without them
    row_tables all;
    row_tables kept; // the output rows, as they lie after OP_KEEP_OUTPUTS
    step_span *spans;
    int32_t *output_rows;
    step_pick *picks;
    step_run *runs; // last, since only those in use are copied
} step_tables;

// The places depend on these alone, so that a graph's launches suit every step that fits them.
typedef struct step_room {
    int32_t rows;
    int32_t outputs;
} step_room;

typedef struct tile_rule {
    int most_rows;
    bool sees_all; // as an encoder's rows do
} tile_rule;

// block may be on the device, and is not read.
step_tables tables_at(uint8_t *block, step_room room);
size_t tables_size(step_room room, size_t run_count);

// How many runs the batch needs.
size_t tables_count_runs(const batch *work);
// Whether each span can take one more token in its last page, and all the outputs are picked.
bool tables_can_continue(const batch *work);
// Fills the block for the batch or, with `next`, for the one that continues it. Returns its size.
size_t tables_fill(uint8_t *block, step_room room, const batch *work, tile_rule tiling, bool next);
