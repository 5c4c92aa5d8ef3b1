// Scales, curves and combines a run of values. A factor of 1 changes no bit, so this gives what
// finish.h gives for the same gate.
#pragma once

#include "backend/cpu/kernel/curves.h"

ALWAYS_INLINE floats load_some(const float *items, int count) {
    if (count == LANES)
        return load_floats(items);
    float padded[LANES] = {0};
    memcpy(padded, items, (size_t)count * sizeof *items);
    return load_floats(padded);
}

ALWAYS_INLINE void combine_vector(const combination *run, float spread, int at, int count) {
    floats x = (run->spreads ? splat(spread) : load_some(run->input + at, count)) * run->factor;
    if (run->weights)
        x *= load_some(run->weights + at, count);
    x = activate(run->curve, x * run->input_scale);
    if (run->kind != COMBINE_STORE) {
        floats present = load_some(run->output + at, count);
        x = run->kind == COMBINE_ADD ? present + x : present * x;
    }
    x *= run->output_scale;
    memcpy(run->output + at, &x, (size_t)count * sizeof(float));
}

static void combine(const combination *given) {
    combination run = *given;
    float spread = run.input[0];
    int at = 0;
    KEEP_ROLLED for (; at + LANES <= run.width; at += LANES)
        combine_vector(&run, spread, at, LANES);
    if (at < run.width)
        combine_vector(&run, spread, at, run.width - at);
}
