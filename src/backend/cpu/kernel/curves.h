// The activation functions.
#pragma once

#include "backend/cpu/kernel/vector.h"

// x * sigmoid(y)
ALWAYS_INLINE floats gated_by(floats x, floats y) {
    return x / (1 + exponential(clamp(-y, 80)));
}

ALWAYS_INLINE floats silu(floats x) {
    return gated_by(x, x);
}

// The normal distribution's tail is from Abramowitz and Stegun, 26.2.17, within 1e-7.
ALWAYS_INLINE floats exact_gelu(floats x) {
    floats size = larger(-x, x), t = 1 / fused(size, splat(0.2316419F), splat(1));
    floats series = fused(splat(1.330274429F), t, splat(-1.821255978F));
    series = fused(series, t, splat(1.781477937F));
    series = fused(series, t, splat(-0.356563782F));
    series = fused(series, t, splat(0.319381530F));
    floats tail = series * t * 0.39894228F * exponential(clamp(x * x * -0.5F, 60));
    return fused(-size, tail, larger(splat(0), x));
}

ALWAYS_INLINE floats activate(activation curve, floats x) {
    switch (curve) {
    case ACTIVATION_NONE:
        return x;
    case ACTIVATION_GELU:
        return exact_gelu(x);
    case ACTIVATION_GELU_TANH:
        return gated_by(x, x * fused(x * x, splat(0.0713548163F), splat(1.59576912F)));
    case ACTIVATION_GELU_QUICK:
        return gated_by(x, x * 1.702F);
    case ACTIVATION_SIGMOID:
        return gated_by(splat(1), x);
    case ACTIVATION_TANH:
        return gated_by(splat(2), x + x) - 1;
    default:
        return silu(x);
    }
}
