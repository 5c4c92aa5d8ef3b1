// Takes a strip's results to the output: bias, activation, gate and residual.
#pragma once

#include "backend/cpu/kernel/vector.h"

enum { TOKENS_AHEAD = 12 };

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
    if (curve == ACTIVATION_GELU)
        return exact_gelu(x);
    if (curve == ACTIVATION_GELU_TANH)
        return gated_by(x, x * fused(x * x, splat(0.0713548163F), splat(1.59576912F)));
    return gated_by(x, x * 1.702F);
}

ALWAYS_INLINE void finish_token(const strip_ending *ending, int token, float *output) {
    UNROLL for (int row = 0; row < STRIP_ROWS; row += LANES) {
        floats result = load_floats(ending->results + token * STRIP_ROWS + row);
        if (ending->bias)
            result += load_floats(ending->bias + row);
        if (ending->curve != ACTIVATION_NONE)
            result = activate(ending->curve, result);
        if (ending->gates) {
            floats gate = load_floats(ending->gates + token * STRIP_ROWS + row);
            result *= silu(ending->gate_bias ? gate + load_floats(ending->gate_bias + row) : gate);
        }
        store_floats(output + row, ending->add ? load_floats(output + row) + result : result);
    }
}

static void finish(const strip_ending *given) {
    strip_ending ending = *given;
    for (int token = 0; token < ending.token_count; token++) {
        float *output = ending.output + token * ending.output_stride;
        prefetch_to_write(output + MIN(TOKENS_AHEAD, ending.token_count - token - 1) *
                                       ending.output_stride,
                          STRIP_ROWS * sizeof(float));
        if (ending.row_count == STRIP_ROWS) {
            finish_token(&ending, token, output);
            continue;
        }
        float whole[STRIP_ROWS] = {0};
        size_t size = (size_t)ending.row_count * sizeof(float);
        memcpy(whole, output, size);
        finish_token(&ending, token, whole);
        memcpy(output, whole, size);
    }
}
