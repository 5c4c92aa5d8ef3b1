// Checks the convolution and the delta rule against double precision, and checks that neither the
// cut into steps nor the kernel set changes a bit.
#include <math.h>

#include "checker.h"

enum { ROWS = 23, KEYS = 32, VALUES = 80, CHANNELS = VALUES + MAX_LANES, HISTORY = RECUR_TAPS - 1 };

typedef struct scene {
    float inputs[HISTORY + ROWS][CHANNELS];
    float taps[RECUR_TAPS][CHANNELS];
    float queries[ROWS][KEYS];
    float keys[ROWS][KEYS];
    float values[ROWS][VALUES];
    float decays[ROWS];
    float strengths[ROWS];
} scene;

typedef float outputs[ROWS][VALUES];
// Rows go through the kernel `at_once` at a time, and the first step moves the state.
typedef void runner(const kernel_set *set, const scene *test, int at_once, outputs out);

static void draw(float *values, size_t size, float scale) {
    for (size_t i = 0; i < size / sizeof *values; i++)
        values[i] = scale * random_float();
}

static void draw_scene(scene *test) {
    draw((float *)test->inputs, sizeof test->inputs, 3);
    draw((float *)test->taps, sizeof test->taps, 1);
    draw((float *)test->queries, sizeof test->queries, 0.3F);
    draw((float *)test->keys, sizeof test->keys, 0.3F);
    draw((float *)test->values, sizeof test->values, 1);
    for (int row = 0; row < ROWS; row++) {
        test->decays[row] = row == 5 ? 0 : row > 15 ? 1e-9F : 0.8F + random_float() / 5;
        test->strengths[row] = 0.5F + random_float() / 2;
    }
}

static void convolve(const kernel_set *set, const scene *test, int at_once, outputs out) {
    size_t size = sizeof(float) * HISTORY * CHANNELS;
    float *history = guarded_new(size);
    for (int row = 0; row < ROWS; row += at_once)
        set->kernels->convolve(
            &(convolution){test->inputs[HISTORY + row], CHANNELS, MIN(at_once, ROWS - row), VALUES,
                           (const float *)test->taps, row ? history : (const float *)test->inputs,
                           history, CHANNELS, 2, (float *)out + row * VALUES});
    guarded_free(history, size);
}

static void true_convolution(const scene *test, double wanted[ROWS][VALUES]) {
    for (int row = 0; row < ROWS; row++) {
        double squares = 1e-6;
        for (int i = 0; i < VALUES; i++) {
            double sum = 0;
            for (int tap = 0; tap < RECUR_TAPS; tap++)
                sum += (double)test->taps[tap][i] * test->inputs[row + tap][i];
            wanted[row][i] = true_activation(ACTIVATION_SILU, sum);
            squares += pow(wanted[row][i], 2);
        }
        for (int i = 0; i < VALUES; i++)
            wanted[row][i] *= 2 / sqrt(squares);
    }
}

static void advance(const kernel_set *set, const scene *test, int at_once, outputs out) {
    static const float empty[KEYS * VALUES];
    float *memory = guarded_new(sizeof empty);
    memcpy(out, test->values, sizeof test->values);
    for (int row = 0; row < ROWS; row += at_once)
        set->kernels->advance(&(delta_rows){
            MIN(at_once, ROWS - row), KEYS, VALUES, (const float *)test->queries + row * KEYS,
            (const float *)test->keys + row * KEYS, (float *)out + row * VALUES, test->decays + row,
            test->strengths + row, row ? memory : empty, memory});
    guarded_free(memory, sizeof empty);
}

static void true_delta_rule(const scene *test, double wanted[ROWS][VALUES]) {
    for (int v = 0; v < VALUES; v++) {
        double memory[KEYS] = {0};
        for (int row = 0; row < ROWS; row++) {
            double missing = test->values[row][v];
            for (int k = 0; k < KEYS; k++) {
                memory[k] *= test->decays[row];
                missing -= test->keys[row][k] * memory[k];
            }
            wanted[row][v] = 0;
            for (int k = 0; k < KEYS; k++) {
                memory[k] += test->keys[row][k] * missing * test->strengths[row];
                wanted[row][v] += test->queries[row][k] * memory[k];
            }
        }
    }
}

static void check_runner(const kernel_set *set, const scene *test, const char *name, runner *run,
                         double wanted[ROWS][VALUES]) {
    static outputs alone, other;
    run(set, test, 1, alone);
    bool accurate = true;
    for (int i = 0; i < ROWS * VALUES; i++)
        accurate &= fabs(alone[i / VALUES][i % VALUES] - wanted[i / VALUES][i % VALUES]) < 2e-6;
    expect(accurate, "%s: wrong %s", set->name, name);
    static const int steps[] = {2, 3, 7, ROWS};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        run(set, test, steps[i], other);
        expect(same_floats((float *)alone, (float *)other, ROWS * VALUES),
               "%s: the %s differs in steps of %d", set->name, name, steps[i]);
    }
    run(scalar_set(), test, ROWS, other);
    expect(same_floats((float *)alone, (float *)other, ROWS * VALUES),
           "%s: the %s differs from scalar", set->name, name);
}

void check_recurrence(const kernel_set *set) {
    static scene test;
    static double wanted[ROWS][VALUES];
    draw_scene(&test);
    true_convolution(&test, wanted);
    check_runner(set, &test, "convolution", convolve, wanted);
    true_delta_rule(&test, wanted);
    check_runner(set, &test, "delta rule", advance, wanted);
}
