// Which of a projection's matrices a strip of the grid belongs to, and what becomes of its results.
#pragma once

#include "backend/cuda/kernel/unpack.cuh"

DEVICE bool part_has(const project_part *part, int strip) {
    return strip >= 0 && strip * GPU_STRIP_ROWS < part->rows;
}

DEVICE void finish(const project_job *job, const project_part *part, int token, int row,
                   float value) {
    if (row >= part->rows)
        return;
    if (part->bias)
        value += part->bias[row];
    float *out = part->output + (size_t)token * job->output_stride + row;
    if (part->ending == PART_ADD)
        value += *out;
    else if (part->ending == PART_GATE)
        value *= divide(*out, 1 + power_of_two(-larger(*out, -80) * LOG2_E));
    *out = value;
}
