// Checks every combination of bias, gate and residual, the activations and the layer norm against
// double precision.
#include <float.h>
#include <math.h>

#include "checker.h"

enum { TOKENS = 40, COUNT = TOKENS * MAX_STRIP_ROWS };

static void check_ending(const kernel_set *set, int rows, bool biased, bool gated, bool add) {
    float results[COUNT], gates[COUNT], before[COUNT], bias[COUNT], gate_bias[COUNT];
    size_t size = sizeof(float) * TOKENS * (size_t)rows;
    float *output = guarded_new(size);
    for (int i = 0; i < COUNT; i++) {
        results[i] = random_float();
        gates[i] = random_float() * (i % 5 ? 10 : 200);
        before[i] = random_float();
        bias[i] = random_float();
        gate_bias[i] = random_float();
    }
    memcpy(output, before, size);
    set->kernels->finish(&(strip_ending){results, biased ? bias : NULL, gated ? gates : NULL,
                                         biased ? gate_bias : NULL, add, rows, TOKENS, output,
                                         (size_t)rows, gated ? ACTIVATION_SILU : ACTIVATION_NONE});
    bool accurate = true;
    for (int i = 0; i < TOKENS * rows; i++) {
        int row = i % rows, at = i / rows * set->kernels->strip_rows + row;
        double gate = gates[at] + (biased ? gate_bias[row] : 0);
        double wanted = results[at] + (biased ? bias[row] : 0);
        wanted *= gated ? gate / (1 + exp(-gate)) : 1;
        double base = add ? before[i] : 0;
        accurate &= fabs(output[i] - wanted - base) <=
                    6 * FLT_EPSILON * (fabs(wanted) + fabs(base)) + 1e-30;
    }
    expect(accurate, "%s: wrong ending for %d rows, bias %d, gate %d, add %d", set->name, rows,
           biased, gated, add);
    guarded_free(output, size);
}

double true_activation(activation curve, double x) {
    switch (curve) {
    case ACTIVATION_GELU:
        return x / 2 * erfc(-x / sqrt(2));
    case ACTIVATION_GELU_TANH:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case ACTIVATION_GELU_QUICK:
        return x / (1 + exp(-1.702 * x));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    default:
        return x;
    }
}

// A limited gate, whose weighted results are added to the rows in reverse.
static void check_expert_ending(const kernel_set *set) {
    int rows = set->kernels->strip_rows;
    float results[COUNT], gates[COUNT], output[COUNT], shares[TOKENS];
    int32_t targets[TOKENS];
    for (int i = 0; i < COUNT; i++) {
        results[i] = 3 * random_float();
        gates[i] = 3 * random_float();
        output[i] = 1;
        shares[i % TOKENS] = random_float();
        targets[i % TOKENS] = TOKENS - 1 - i % TOKENS;
    }
    set->kernels->finish(&(strip_ending){results, NULL, gates, NULL, true, rows, TOKENS, output,
                                         (size_t)rows, ACTIVATION_GELU_QUICK, 2, targets, shares});
    bool accurate = true;
    for (int i = 0; i < TOKENS * rows; i++) {
        double wanted = true_activation(ACTIVATION_GELU_QUICK, fminf(gates[i], 2)) *
                        (fmaxf(fminf(results[i], 2), -2) + 1) * shares[i / rows];
        accurate &= fabs(output[targets[i / rows] * rows + i % rows] - 1 - wanted) < 1e-5;
    }
    expect(accurate, "%s: wrong ending for an expert", set->name);
}

static void check_activation(const kernel_set *set, activation curve) {
    int rows = set->kernels->strip_rows;
    float results[COUNT], output[COUNT];
    for (int i = 0; i < COUNT; i++)
        results[i] = random_float() * (i % 5 ? 5 : 1e4F);
    set->kernels->finish(&(strip_ending){results, .row_count = rows, .token_count = TOKENS,
                                         .output = output, .output_stride = (size_t)rows,
                                         .curve = curve});
    bool accurate = true;
    for (int i = 0; i < TOKENS * rows; i++)
        accurate &= fabs(output[i] - true_activation(curve, results[i])) <=
                    6 * FLT_EPSILON * (curve >= ACTIVATION_SIGMOID ? 1 : fabsf(results[i]));
    expect(accurate, "%s: wrong activation %d", set->name, curve);
}

// The mean is far larger than the spread, which a careless variance would lose.
static void check_layer_norm(const kernel_set *set, int columns) {
    float values[COUNT], weight[COUNT], bias[COUNT];
    float *output = guarded_new(sizeof(float) * (size_t)columns);
    double mean = 0, variance = 0;
    for (int i = 0; i < columns; i++) {
        values[i] = 100 + random_float();
        weight[i] = random_float();
        bias[i] = random_float();
        mean += (double)values[i] / columns;
    }
    for (int i = 0; i < columns; i++)
        variance += pow(values[i] - mean, 2) / columns;
    set->kernels->layer_norm(&(input_row){values, columns, weight, 0.01F}, bias, output);
    bool accurate = true;
    for (int i = 0; i < columns; i++)
        accurate &= fabs(output[i] - bias[i] -
                         weight[i] * (values[i] - mean) / sqrt(variance + 0.01)) < 1e-4;
    expect(accurate, "%s: wrong layer norm of %d columns", set->name, columns);
    guarded_free(output, sizeof(float) * (size_t)columns);
}

void check_endings(const kernel_set *set) {
    for (activation curve = ACTIVATION_GELU; curve <= ACTIVATION_TANH; curve++)
        check_activation(set, curve);
    check_expert_ending(set);
    check_layer_norm(set, 5);
    check_layer_norm(set, 327);
    for (int options = 0; options < 16; options++)
        check_ending(set, set->kernels->strip_rows - (options & 1), options & 2, options & 4,
                     options & 8);
}
