// Checks products of floats that are rounded to 16-bit integers against double precision.
#include <math.h>

#include "checker.h"

enum { TOKENS = 27, COLUMNS = BLOCK_COLUMNS + 70, BLOCKS = 2 };

typedef struct trial {
    float weights[MAX_STRIP_ROWS][COLUMNS];
    float inputs[TOKENS][COLUMNS];
    float results[TOKENS * MAX_STRIP_ROWS];
} trial;

// Equal vectors give the largest sums that there can be; so do spikes, in fewer products.
static void draw(float *values, int kind) {
    for (int c = 0; c < COLUMNS; c++) {
        float flat = kind == 1 ? 3 : -1e-6F, spike = c % BLOCK_COLUMNS < kind - 2 ? 500 : 0;
        values[c] = kind == 0 ? random_float() : kind < 3 ? flat : spike;
    }
}

static void multiply(const kernel_set *set, trial *test) {
    int rows = set->kernels->strip_rows;
    tensor source = {
        "weights", QUANT_F32, QUANT_F32, 2, {COLUMNS, rows, 1, 1}, (uint8_t *)test->weights};
    matrix weights;
    matrix_describe(&source, (packing){rows, .int16_pairs = true}, &weights, NULL);
    size_t inputs_size = sizeof(float_block) * TOKENS * BLOCKS;
    size_t results_size = sizeof(float) * TOKENS * (size_t)rows;
    float_block *inputs = guarded_new(inputs_size);
    uint8_t *strip = guarded_new(weights.strip_size);
    float *results = guarded_new(results_size);
    matrix_pack_strip(&weights, 0, NULL, strip);
    for (int t = 0; t < TOKENS; t++)
        set->kernels->prepare(&(input_row){test->inputs[t], COLUMNS, NULL, 0, test->inputs[t]},
                              &weights.form, inputs + t, TOKENS);
    set->kernels->multiply[weights.id](&(strip_product){
        strip, weights.levels, &weights.form, COLUMNS, TOKENS, inputs, TOKENS, results, 0});
    memcpy(test->results, results, results_size);
    guarded_free(results, results_size);
    guarded_free(strip, weights.strip_size);
    guarded_free(inputs, inputs_size);
}

void check_int16(const kernel_set *set) {
    static trial test;
    int rows = set->kernels->strip_rows;
    if (!set->kernels->multiply[LAYOUT_INT16_PAIRS])
        return;
    for (int row = 0; row < rows; row++)
        draw(test.weights[row], row % 8);
    for (int t = 0; t < TOKENS; t++)
        draw(test.inputs[t], t % 8);
    multiply(set, &test);
    for (int i = 0; i < TOKENS * rows; i++) {
        const float *weights = test.weights[i % rows], *inputs = test.inputs[i / rows];
        double sum = 0, weight_squares = 0, input_squares = 0;
        for (int c = 0; c < COLUMNS; c++) {
            sum += (double)weights[c] * inputs[c];
            weight_squares += (double)weights[c] * weights[c];
            input_squares += (double)inputs[c] * inputs[c];
        }
        // Rounding moves each vector by at most 8 in 46,300 of its length.
        expect(fabs(test.results[i] - sum) <= 3.5e-4 * sqrt(weight_squares * input_squares),
               "%s: wrong 16-bit product of row %d and token %d", set->name, i % rows, i / rows);
    }
}
