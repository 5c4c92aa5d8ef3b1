// Chooses each row's experts, and sorts the choices by expert.
#pragma once

#include "plan/plan.h"

typedef struct expert_choice {
    int32_t expert;
    float share;
} expert_choice;

// Consecutive entries of the sorted lists, all for one expert.
typedef struct expert_group {
    int expert;
    int first;
    int count;
} expert_group;

typedef struct routing {
    expert_choice *choices; // [row][chosen]
    int32_t *rows;          // these two are sorted by expert, and then by row
    float *shares;
    expert_group *groups; // in the same order
    int group_count;
} routing;

// Bytes for so many rows: a multiple of 64.
size_t routing_size(const experts_op *experts, int row_count);
routing routing_in(void *memory, const experts_op *experts, int row_count);

// Fills in one row's choices. scales may be NULL.
void routing_choose(const routing *routes, const experts_op *experts, const float *scales, int row,
                    const float *scores);
void routing_sort(routing *routes, const experts_op *experts, int row_count, int largest_group);
