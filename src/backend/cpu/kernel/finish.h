// Takes a strip's results to the output: bias, gate and residual.
#pragma once

#include "backend/cpu/kernel/vector.h"

enum { TOKENS_AHEAD = 12 };

ALWAYS_INLINE floats silu(floats x) {
    return x / (1 + exponential(clamp(-x, 80)));
}

ALWAYS_INLINE void finish_token(const strip_ending *ending, int token, float *output) {
    UNROLL for (int row = 0; row < STRIP_ROWS; row += LANES) {
        floats result = load_floats(ending->results + token * STRIP_ROWS + row);
        if (ending->bias)
            result += load_floats(ending->bias + row);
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
