// Divides a plan between two backends, the first of which hands its rows to the second.
#pragma once

#include "plan/plan.h"

// The first `width` values of a buffer's row, at a column of another row.
typedef struct row_part {
    plan_buffer buffer;
    int column;
    int width;
} row_part;

// Rows of several buffers, side by side.
typedef struct row_format {
    int width;
    int part_count;
    row_part parts[PLAN_MAX_BUFFERS];
} row_format;

void row_format_add(row_format *self, plan_buffer added, int width);

typedef struct split_plan {
    plan first;         // its "logits" are the carried rows, one for every token
    plan second;        // a view of the whole plan's later ops
    row_format carried; // all that the second reads of the first's work
} split_plan;

// The first gets so many layers, with the embedding; with 0, no op at all. Fails if the second
// would need the first's keys, or if the first would drop rows. Free it either way.
bool split_plan_make(split_plan *self, const plan *model, int layers, brisk_error *error);
void split_plan_free(split_plan *self);
