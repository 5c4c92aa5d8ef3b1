// Which of a projection's matrices a strip of the grid belongs to, and what becomes of its results.
#pragma once

#include "backend/cuda/kernel/unpack.cuh"

DEVICE bool part_has(const project_part *part, int strip) {
    return strip >= 0 && strip * GPU_STRIP_ROWS < part->rows;
}

// x * sigmoid(y)
DEVICE float gated_by(float x, float y) {
    return divide(x, 1 + power_of_two(-larger(y, -80) * LOG2_E));
}

// The normal distribution's tail is from Abramowitz and Stegun, 26.2.17.
DEVICE float exact_gelu(float x) {
    float size = __builtin_fabsf(x), t = divide(1, 1 + 0.2316419F * size);
    float series = (1.330274429F * t - 1.821255978F) * t + 1.781477937F;
    series = ((series * t - 0.356563782F) * t + 0.319381530F) * t;
    return larger(x, 0) - size * series * 0.39894228F * power_of_two(x * x * (-0.5F * LOG2_E));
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
        value *= gated_by(*out, *out);
    else if (part->ending == PART_GELU)
        value = exact_gelu(value);
    else if (part->ending == PART_GELU_TANH)
        value = gated_by(value, value * (1.59576912F + 0.0713548163F * value * value));
    else if (part->ending == PART_GELU_QUICK)
        value = gated_by(value, 1.702F * value);
    *out = value;
}
