// Checks packing, input preparation and multiplication against sums in double precision over the
// scalar decoder's weights, and checks that neither the batch nor the kernel set changes a bit.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "backend/pack/matrix.h"
#include "base/half.h"
#include "checker.h"

enum { ROWS = 35, TOKENS = 27, MAX_COLUMNS = 512 };

typedef enum data_kind {
    RANDOM,  // with a norm; rounding the inputs is then the main error
    EXACT,   // inputs that round to themselves, so that only float sums can err
    EXTREME, // the same, with every weight and input at an end of its range
} data_kind;

typedef struct trial {
    tensor source;
    input_form form;
    data_kind kind;
    float weights[ROWS][MAX_COLUMNS];
    float inputs[TOKENS][MAX_COLUMNS];
    float norm[MAX_COLUMNS];
} trial;

static bool is_tame(const float *values, int count) {
    float largest = 0;
    for (int i = 0; i < count; i++)
        largest = isfinite(values[i]) ? fmaxf(largest, fabsf(values[i])) : INFINITY;
    return largest < 100 && largest > 1e-3F;
}

// Random bytes are a valid block of any format, if its scales turn out moderate.
static void draw_block(quant_type type, data_kind kind, int row, uint8_t *block, float *values) {
    const quant_format *format = quant_format_of(type);
    static const uint8_t extremes[] = {0x00, 0xFF, 0x7F, 0x80};
    do {
        for (int i = 0; i < format->block_bytes; i++) {
            bool flat = kind == EXTREME && format->split && random_bits() % 8;
            block[i] = flat ? extremes[row % 4] : (uint8_t)random_bits();
        }
        quant_decode(type, block, (size_t)format->block_values, values);
    } while (!is_tame(values, format->block_values));
}

static float draw_input(const trial *test, int token, int column) {
    int limit = test->form.limit;
    if (test->kind == RANDOM)
        return token == 0 ? 0 : random_float() * (random_bits() % 64 ? 1 : 20);
    if (!test->form.group)
        return bf16_to_float(bf16_from_float(random_float()));
    float step = ldexpf(1, column / test->form.span % 3);
    bool negative = token % 3 == 2 ? random_bits() % 2 == 1 : token % 3 == 1;
    bool at_limit = test->kind == EXTREME || column % test->form.span == token;
    int code = at_limit ? limit : (int)(random_bits() % (uint32_t)limit);
    return step * (float)(negative ? -code : code);
}

// Tokens go through the kernels `at_once` at a time.
static void multiply(const kernel_set *set, const trial *test, int at_once,
                     float results[TOKENS][ROWS]) {
    matrix weights;
    matrix_describe(&test->source, packing_for(set->kernels), &weights, NULL);
    input_form form = weights.form;
    form.paired = set->kernels->pairs && can_pair(weights.shape) && at_once > 4;
    size_t block_size = form.group ? sizeof(input_block) : sizeof(float_block);
    size_t inputs_size = block_size * TOKENS * DIV_UP((size_t)weights.columns, BLOCK_COLUMNS);
    uint8_t *inputs = guarded_new(inputs_size), *strip = guarded_new(weights.strip_size);
    for (int t = 0; t < TOKENS; t++) {
        input_row row = {test->inputs[t], weights.columns, test->kind == RANDOM ? test->norm : NULL,
                         1e-5F, test->inputs[0]};
        set->kernels->prepare(&row, &form, inputs + t * block_size, TOKENS);
    }
    for (int row = 0; row < ROWS; row += weights.strip_rows) {
        matrix_pack_strip(&weights, row / weights.strip_rows, NULL, strip);
        for (int first = 0; first < TOKENS; first += at_once) {
            int count = MIN(at_once, TOKENS - first);
            size_t size = sizeof(float) * (size_t)count * (size_t)weights.strip_rows;
            float *out = guarded_new(size);
            set->kernels->multiply[weights.id](
                &(strip_product){strip, weights.levels, &form, weights.columns, count,
                                 inputs + first * block_size, TOKENS, out, 0});
            for (int t = 0; t < count; t++)
                memcpy(&results[first + t][row], out + t * weights.strip_rows,
                       sizeof(float) * (size_t)MIN(weights.strip_rows, ROWS - row));
            guarded_free(out, size);
        }
    }
    guarded_free(strip, weights.strip_size);
    guarded_free(inputs, inputs_size);
}

// The token's true inputs, and how far rounding may move each: half a step of its span.
static void true_inputs(const trial *test, int token, double *values, double *slack) {
    int columns = (int)test->source.dims[0], span = test->form.span;
    double squares = 0;
    for (int c = 0; c < columns; c++)
        squares += (double)test->inputs[token][c] * test->inputs[token][c];
    for (int c = 0; c < columns; c++) {
        double norm = test->kind == RANDOM ? test->norm[c] / sqrt(squares / columns + 1e-5) : 1;
        values[c] = test->inputs[token][c] * norm;
        slack[c] = test->form.bf16 && test->kind == RANDOM ? fabs(values[c]) / 256 : 0;
    }
    for (int first = 0; test->kind == RANDOM && span && first < columns; first += span) {
        double peak = 0;
        for (int c = first; c < MIN(first + span, columns); c++)
            peak = fmax(peak, fabs(values[c]));
        for (int c = first; c < MIN(first + span, columns); c++)
            slack[c] = peak / test->form.limit / 2;
    }
}

static bool is_accurate(const trial *test, float results[TOKENS][ROWS]) {
    for (int t = 0; t < TOKENS; t++) {
        double values[MAX_COLUMNS], slack[MAX_COLUMNS];
        true_inputs(test, t, values, slack);
        for (int row = 0; row < ROWS; row++) {
            double sum = 0, magnitude = 0, rounding = 0;
            for (int c = 0; c < test->source.dims[0]; c++) {
                double weight = test->weights[row][c];
                sum += weight * values[c];
                magnitude += fabs(weight * values[c]);
                rounding += pow(weight * slack[c], 2);
            }
            // Independent errors, each within its slack: 4 is seven standard deviations.
            if (!(fabs(results[t][row] - sum) <= 16 * FLT_EPSILON * magnitude + 4 * sqrt(rounding)))
                return false;
        }
    }
    return true;
}

static bool same_bits(float a[TOKENS][ROWS], float b[TOKENS][ROWS]) {
    for (int t = 0; t < TOKENS; t++)
        for (int row = 0; row < ROWS; row++)
            if (float_bits(a[t][row]) != float_bits(b[t][row]))
                return false;
    return true;
}

static void check_trial(const kernel_set *set, quant_type type, int columns, data_kind kind) {
    static trial test;
    static float alone[TOKENS][ROWS], other[TOKENS][ROWS];
    const quant_format *format = quant_format_of(type);
    size_t size = quant_size(type, (size_t)columns * ROWS);
    uint8_t *data = guarded_new(size), *block = data;
    test.source = (tensor){.name = "weights", type, type, 2, {columns, ROWS, 1, 1}, data};
    test.kind = kind;
    matrix weights;
    bool described = matrix_describe(&test.source, packing_for(set->kernels), &weights, NULL);
    expect(described, "%s has no layout", format->name);
    test.form = weights.form;
    for (int row = 0; row < ROWS; row++)
        for (int c = 0; c < columns; c += format->block_values, block += format->block_bytes)
            draw_block(type, kind, row, block, &test.weights[row][c]);
    for (int c = 0; c < columns; c++) {
        test.norm[c] = 1 + random_float() / 2;
        for (int t = 0; t < TOKENS; t++)
            test.inputs[t][c] = draw_input(&test, t, c);
    }

    multiply(set, &test, 1, alone);
    expect(is_accurate(&test, alone), "%s %s, %d columns, data %d: wrong result", set->name,
           format->name, columns, kind);
    static const int batches[] = {2, 3, 4, 7, 8, TOKENS};
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        multiply(set, &test, batches[i], other);
        expect(same_bits(alone, other), "%s %s, %d columns, data %d: a batch of %d differs",
               set->name, format->name, columns, kind, batches[i]);
    }
    multiply(scalar_set(), &test, 1, other);
    expect(test.form.bf16 || same_bits(alone, other),
           "%s %s, %d columns, data %d: differs from scalar", set->name, format->name, columns,
           kind);
    guarded_free(data, size);
}

void check_products(const kernel_set *set) {
    for (int type = 0; type < QUANT_TYPE_LIMIT; type++) {
        const quant_format *format = quant_format_of((quant_type)type);
        if (!format)
            continue;
        // More than one block, and a ragged last one where the format allows.
        int columns = ROUND_UP(BLOCK_COLUMNS + 71, format->block_values);
        check_trial(set, (quant_type)type, columns, RANDOM);
        check_trial(set, (quant_type)type, columns, EXACT);
        check_trial(set, (quant_type)type, format->block_values, EXTREME);
    }
}
