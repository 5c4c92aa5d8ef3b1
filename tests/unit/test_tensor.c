// Quantising on load.
#include "support/check.h"

#include "base/half.h"
#include "store/tensor.h"

enum { ROWS = 3, MAX_COLUMNS = 1280 };

// Rows come out the same alone, together and decoded, whatever chunks they are converted in.
static void check_conversion(quant_type type, int columns) {
    static uint16_t stored[ROWS * MAX_COLUMNS];
    static float exact[ROWS * MAX_COLUMNS], expected_row[MAX_COLUMNS], row[MAX_COLUMNS];
    static uint8_t expected[sizeof exact], scratch[sizeof exact];
    uint64_t seed = 1;
    for (int i = 0; i < ROWS * columns; i++) {
        stored[i] = bf16_from_float(test_random_float(&seed));
        exact[i] = bf16_to_float(stored[i]);
    }
    const tensor source = {.type = type,
                           .stored_type = QUANT_BF16,
                           .dim_count = 2,
                           .dims = {columns, ROWS, 1, 1},
                           .data = (const uint8_t *)stored};
    const quant_format *format = quant_format_of(type);
    format->encode(exact, ROWS * columns / format->block_values, expected);
    assert_memory_equal(tensor_rows(&source, 0, ROWS, scratch), expected, tensor_size(&source));

    size_t row_size = tensor_row_size(&source);
    for (int r = 0; r < ROWS; r++) {
        assert_memory_equal(tensor_rows(&source, r, 1, scratch), expected + r * row_size, row_size);
        quant_decode(type, expected + r * row_size, columns, expected_row);
        tensor_decode_row(&source, r, row);
        assert_memory_equal(row, expected_row, columns * sizeof *row);
    }
}

static void every_encoder_converts_rows(void **state) {
    (void)state;
    for (int type = 0; type < QUANT_TYPE_LIMIT; type++) {
        const quant_format *format = quant_format_of(type);
        if (format && format->encode) {
            check_conversion(type, MAX_COLUMNS);
            check_conversion(type, MAX_COLUMNS - format->block_values);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_encoder_converts_rows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
