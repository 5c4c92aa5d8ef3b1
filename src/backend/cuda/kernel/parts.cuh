// Which tokens and strips a block of a projection has, and what becomes of its results.
#pragma once

#include "backend/cuda/kernel/curves.cuh"
#include "backend/cuda/kernel/inputs.cuh"
#include "backend/cuda/kernel/unpack.cuh"

// Blocks that run together should share the larger operand, which then stays in the L2 cache. So
// the grid is groups of tokens by strips, but the other way round for experts.
DEVICE int block_strip(const project_job *job) {
    return (int)(job->groups ? block_x() : block_y());
}

DEVICE token_group block_group(const project_job *job, int tokens) {
    if (job->groups)
        return job->groups[block_y()];
    int first = (int)block_x() * tokens;
    return (token_group){0, first, tokens == 1 ? 1 : *job->input.row_count - first};
}

DEVICE bool part_has(const project_part *part, int strip) {
    return strip >= 0 && strip * GPU_STRIP_ROWS < part->rows;
}

DEVICE int stacked_strip(const project_part *part, int expert, int strip) {
    return expert * (int)((unsigned)part->rows / GPU_STRIP_ROWS) + strip;
}

DEVICE bool is_written(const project_job *job, int token) {
    return job->adapter == 0 || job->rows[token].adapter == job->adapter;
}

DEVICE void finish(const project_job *job, const project_part *part, int expert, int token, int row,
                   float value) {
    if (row >= part->rows)
        return;
    if (part->bias)
        value += part->bias[expert * part->rows + row];
    if (part->limit > 0) {
        value = smaller(value, part->limit);
        if (part->merge == MERGE_MULTIPLY)
            value = larger(value, -part->limit) + 1;
    }
    float *out = part->output + (size_t)token * job->output_stride + row;
    *out = merged(part->merge, out, activate(part->curve, value));
}
