// Activations.
#pragma once

#include "backend/cuda/kernel/warp.cuh"

DEVICE float sigmoid(float x) {
    return divide(1, 1 + exponential(x < -80 ? 80 : -x));
}

// The normal distribution's tail is from Abramowitz and Stegun, 26.2.17.
DEVICE float exact_gelu(float x) {
    float size = __builtin_fabsf(x), t = divide(1, 1 + 0.2316419F * size);
    float series = (1.330274429F * t - 1.821255978F) * t + 1.781477937F;
    series = ((series * t - 0.356563782F) * t + 0.319381530F) * t;
    return larger(x, 0) - size * series * 0.39894228F * exponential(x * x * -0.5F);
}

// All but the first two are made of one sigmoid.
DEVICE float activate(curve_kind curve, float x) {
    if (curve == CURVE_NONE)
        return x;
    if (curve == CURVE_GELU)
        return exact_gelu(x);
    float slope = curve == CURVE_GELU_QUICK ? 1.702F : curve == CURVE_TANH ? 2 : 1;
    if (curve == CURVE_GELU_TANH)
        slope = 1.59576912F + 0.0713548163F * x * x;
    float share = sigmoid(slope * x);
    return curve == CURVE_TANH ? 2 * share - 1 : curve == CURVE_SIGMOID ? share : x * share;
}

DEVICE float merged(merge_kind merge, const float *place, float value) {
    return merge == MERGE_STORE ? value : merge == MERGE_ADD ? *place + value : *place * value;
}
