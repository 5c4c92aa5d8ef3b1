// Checks combining against double precision, and that a gate has the same bits fused or not.
#include <math.h>

#include "checker.h"

enum { WIDTH = 37 };

static void check_run(const kernel_set *set, combine_kind kind, activation curve, bool spreads) {
    float input[WIDTH], weights[WIDTH], before[WIDTH], scalar[WIDTH];
    float *output = guarded_new(sizeof before);
    for (int i = 0; i < WIDTH; i++) {
        input[i] = 4 * random_float();
        weights[i] = random_float();
        output[i] = scalar[i] = before[i] = random_float();
    }
    combination run = {kind, input, output, WIDTH, spreads, 0.7F, spreads ? NULL : weights,
                       1.5F, curve, -0.5F};
    set->kernels->combine(&run);
    bool accurate = true;
    for (int i = 0; i < WIDTH; i++) {
        double x = true_activation(curve, 0.7 * 1.5 * (spreads ? input[0] : input[i] * weights[i]));
        if (kind != COMBINE_STORE)
            x = kind == COMBINE_ADD ? before[i] + x : before[i] * x;
        accurate &= fabs(output[i] + x / 2) < 2e-6;
    }
    expect(accurate, "%s: wrong combination %d with curve %d", set->name, kind, curve);
    run.output = scalar;
    scalar_set()->kernels->combine(&run);
    expect(same_floats(output, scalar, WIDTH), "%s: combination %d differs from scalar", set->name,
           kind);
    guarded_free(output, sizeof before);
}

static void check_unfused_gate(const kernel_set *set, activation curve) {
    enum { TOKENS = 20, COUNT = TOKENS * MAX_STRIP_ROWS };
    int rows = set->kernels->strip_rows;
    float ups[COUNT], gates[COUNT], fused[COUNT];
    for (int i = 0; i < COUNT; i++) {
        ups[i] = random_float();
        gates[i] = 10 * random_float();
    }
    set->kernels->finish(
        &(strip_ending){ups, NULL, gates, NULL, false, rows, TOKENS, fused, (size_t)rows, curve});
    set->kernels->combine(
        &(combination){COMBINE_MULTIPLY, gates, ups, TOKENS * rows, false, 1, NULL, 1, curve, 1});
    expect(same_floats(fused, ups, TOKENS * (size_t)rows), "%s: gate %d differs when unfused",
           set->name, curve);
}

void check_combinations(const kernel_set *set) {
    for (activation curve = ACTIVATION_NONE; curve <= ACTIVATION_TANH; curve++) {
        for (combine_kind kind = COMBINE_STORE; kind <= COMBINE_MULTIPLY; kind++) {
            check_run(set, kind, curve, false);
            check_run(set, kind, curve, true);
        }
        check_unfused_gate(set, curve);
    }
}
