// The gated delta rule.
#include <math.h>

#include "backend/ref/state.h"

// Replaces the row's channels, and moves them into the history.
static void convolve(const recur_op *recur, float *history, float *row) {
    size_t channels = (size_t)recur_channels(recur);
    for (size_t channel = 0; channel < channels; channel++) {
        float taps[RECUR_TAPS], seen[RECUR_TAPS];
        tensor_decode_row(recur->convolution, (int64_t)channel, taps);
        for (int tap = 0; tap < RECUR_TAPS; tap++)
            seen[tap] = tap < RECUR_TAPS - 1 ? history[tap * channels + channel] : row[channel];
        for (int tap = 1; tap < RECUR_TAPS; tap++)
            history[(tap - 1) * channels + channel] = seen[tap];
        row[channel] = ref_activate(ACTIVATION_SILU, ref_dot(taps, seen, RECUR_TAPS));
    }
}

static void give_length(float *heads, int count, int size, float length) {
    for (float *head = heads; head < heads + count * size; head += size) {
        float scale = length / sqrtf(ref_dot(head, head, size) + 1e-6F);
        for (int i = 0; i < size; i++)
            head[i] *= scale;
    }
}

static void advance_head(reference *self, const recur_op *recur, const float *row, int head,
                         float *memory, float *out) {
    int keys = recur->key_size, size = recur->value_size;
    const float *query = row + head % recur->key_heads * keys;
    const float *key = query + recur->key_heads * keys;
    const float *value = row + 2 * recur->key_heads * keys + head * size;
    const float *gate = value + recur->value_heads * size;
    const float *strengths = row + recur_channels(recur) + recur->value_heads * size;
    float strength = ref_activate(ACTIVATION_SIGMOID, strengths[head]);
    float pace = strengths[recur->value_heads + head] + self->work[SECOND_ROW][head];
    float softplus = fmaxf(pace, 0) + log1pf(expf(-fabsf(pace)));
    float decay = expf(self->work[FIRST_ROW][head] * softplus);
    for (int v = 0; v < size; v++) {
        float recalled = 0;
        for (int k = 0; k < keys; k++) {
            memory[k * size + v] *= decay;
            recalled += key[k] * memory[k * size + v];
        }
        out[v] = 0;
        for (int k = 0; k < keys; k++) {
            memory[k * size + v] += key[k] * (value[v] - recalled) * strength;
            out[v] += query[k] * memory[k * size + v];
        }
    }
    ref_normalize(self, &recur->norm, out, 1, size);
    for (int v = 0; v < size; v++)
        out[v] *= ref_activate(ACTIVATION_SILU, gate[v]);
}

// Brings the state before the row into the row's own page.
static float *state_for(reference *self, const op *step, int32_t row, size_t floats) {
    const batch_span *span = ref_span(self, row);
    const int32_t *states = self->step->states;
    int32_t before = states && row > span->first_row ? states[row - 1] : span->state;
    float *state = ref_layer(self, step, PAGE_STATE, states ? states[row] : before);
    if (span->position == 0 && row == span->first_row)
        return memset(state, 0, floats * sizeof(float));
    return memmove(state, ref_layer(self, step, PAGE_STATE, before), floats * sizeof(float));
}

void ref_recur(reference *self, const op *step) {
    const recur_op *recur = &step->recur;
    tensor_decode_row(recur->decay_rates, 0, self->work[FIRST_ROW]);
    tensor_decode_row(recur->decay_biases, 0, self->work[SECOND_ROW]);
    int heads = recur->key_heads, size = recur->key_size;
    size_t history = (size_t)(RECUR_TAPS - 1) * recur_channels(recur);
    size_t memory = (size_t)size * recur->value_size;
    for (int32_t row = 0; row < self->row_count; row++) {
        float *state = state_for(self, step, row, recur_state_floats(recur));
        float *input = ref_row(self, recur->input, row);
        convolve(recur, state, input);
        give_length(input, heads, size, 1 / sqrtf((float)size));
        give_length(input + heads * size, heads, size, 1);
        for (int head = 0; head < recur->value_heads; head++)
            advance_head(self, recur, input, head, state + history + head * memory,
                         ref_row(self, recur->output, row) + head * recur->value_size);
    }
}
