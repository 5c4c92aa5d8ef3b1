// Takes a strip's results to the output: bias, activation, gate and residual.
#pragma once

#include "backend/cpu/kernel/curves.h"

enum { TOKENS_AHEAD = 12 };

ALWAYS_INLINE floats load_biased(const float *results, const float *bias, int token, int row) {
    floats result = load_floats(results + token * STRIP_ROWS + row);
    return bias ? result + load_floats(bias + row) : result;
}

ALWAYS_INLINE void finish_token(const strip_ending *ending, int token, float *output) {
    UNROLL for (int row = 0; row < STRIP_ROWS; row += LANES) {
        floats result = load_biased(ending->results, ending->bias, token, row);
        if (ending->gates) {
            floats gate = load_biased(ending->gates, ending->gate_bias, token, row);
            if (ending->limit > 0) {
                gate = -larger(splat(-ending->limit), -gate);
                result = clamp(result, ending->limit) + 1;
            }
            result *= activate(ending->curve, gate);
        } else if (ending->curve != ACTIVATION_NONE) {
            result = activate(ending->curve, result);
        }
        if (ending->shares)
            result *= ending->shares[token];
        store_floats(output + row, ending->add ? load_floats(output + row) + result : result);
    }
}

ALWAYS_INLINE float *output_of(const strip_ending *ending, int token) {
    return ending->output +
           (size_t)(ending->targets ? ending->targets[token] : token) * ending->output_stride;
}

// The first three arguments repeat what the ending says, as constants. A plain ending is of a whole
// strip, with no bias or limit.
ALWAYS_INLINE void finish_tokens(bool plain, bool gated, activation curve, strip_ending ending) {
    ending.curve = curve;
    if (!gated)
        ending.gates = NULL;
    if (plain) {
        ending.bias = ending.gate_bias = NULL;
        ending.limit = 0;
    }
    bool ragged = !plain && ending.row_count < STRIP_ROWS;
    size_t size = (size_t)ending.row_count * sizeof(float);
    float whole[STRIP_ROWS] = {0};
    KEEP_ROLLED for (int token = 0; token < ending.token_count; token++) {
        float *output = output_of(&ending, token);
        prefetch_to_write(output_of(&ending, MIN(token + TOKENS_AHEAD, ending.token_count - 1)),
                          STRIP_ROWS * sizeof(float));
        if (ragged)
            memcpy(whole, output, size);
        finish_token(&ending, token, ragged ? whole : output);
        if (ragged)
            memcpy(output, whole, size);
    }
}

// The two commonest endings have loops of their own.
static void finish(const strip_ending *ending) {
    bool plain = !ending->bias && !ending->gate_bias && ending->limit == 0 &&
                 ending->row_count == STRIP_ROWS;
    if (plain && !ending->gates && ending->curve == ACTIVATION_NONE)
        finish_tokens(true, false, ACTIVATION_NONE, *ending);
    else if (plain && ending->gates && ending->curve == ACTIVATION_SILU)
        finish_tokens(true, true, ACTIVATION_SILU, *ending);
    else
        finish_tokens(false, ending->gates, ending->curve, *ending);
}
