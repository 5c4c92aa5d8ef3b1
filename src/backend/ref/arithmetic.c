#include <math.h>

#include "backend/ref/state.h"

// Several running sums round less than one, and let the compiler use vectors.
float ref_dot(const float *left, const float *right, int count) {
    enum { LANES = 16 };
    float lanes[LANES] = {0};
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += left[i + lane] * right[i + lane];
    float sum = 0;
    for (; i < count; i++)
        sum += left[i] * right[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

void ref_normalize(reference *self, const rms_norm *norm, float *values, int count, int width) {
    float *weight = self->work[NORM_ROW];
    if (norm->weight)
        tensor_decode_row(norm->weight, 0, weight);
    for (float *run = values; run < values + (size_t)count * width; run += width) {
        float scale = 1 / sqrtf(ref_dot(run, run, width) / (float)width + norm->epsilon);
        for (int i = 0; i < width; i++)
            run[i] = run[i] * scale * (norm->weight ? weight[i] : 1);
    }
}

void ref_softmax(float *scores, int count) {
    float highest = -INFINITY;
    for (int i = 0; i < count; i++)
        highest = fmaxf(highest, scores[i]);
    double sum = 0;
    for (int i = 0; i < count; i++) {
        scores[i] = expf(scores[i] - highest);
        sum += scores[i];
    }
    for (int i = 0; i < count; i++)
        scores[i] = (float)(scores[i] / sum);
}

float ref_activate(activation curve, float x) {
    switch (curve) {
    case ACTIVATION_GELU:
        return x / 2 * erfcf(-x * (float)M_SQRT1_2);
    case ACTIVATION_GELU_TANH:
        return x / 2 * (1 + tanhf(sqrtf((float)M_2_PI) * (x + 0.044715F * x * x * x)));
    case ACTIVATION_GELU_QUICK:
        return x / (1 + expf(-1.702F * x));
    case ACTIVATION_SILU:
        return x / (1 + expf(-x));
    case ACTIVATION_SIGMOID:
        return 1 / (1 + expf(-x));
    case ACTIVATION_TANH:
        return tanhf(x);
    default:
        return x;
    }
}
