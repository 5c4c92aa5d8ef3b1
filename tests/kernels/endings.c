// Checks every combination of bias, gate and residual against double precision.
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
                                         (size_t)rows});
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

void check_endings(const kernel_set *set) {
    for (int options = 0; options < 16; options++)
        check_ending(set, set->kernels->strip_rows - (options & 1), options & 2, options & 4,
                     options & 8);
}
