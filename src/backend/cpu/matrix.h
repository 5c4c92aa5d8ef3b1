// A weight matrix as the kernels want it: see layout.h.
#pragma once

#include "backend/cpu/kernels.h"
#include "store/tensor.h"

typedef struct matrix {
    const tensor *source;
    layout_id id;
    layout shape;
    input_form form;
    uint8_t levels[16];
    uint8_t code_flip; // makes 8-bit codes signed, for the kernels that want that
    int rows;
    int columns;
    int strip_rows;
    int strip_count;
    size_t strip_size;
    // NULL when the matrix stays in its file, and each strip is packed whenever it is used.
    uint8_t *packed;
} matrix;

// Fills in everything but `packed`.
bool matrix_describe(const tensor *source, const cpu_kernels *kernels, matrix *out,
                     brisk_error *error);
size_t matrix_packed_size(const matrix *weights);
// Whether packing takes markedly more memory than the file does.
bool matrix_is_widened(const matrix *weights);

size_t matrix_pack_scratch_size(const matrix *weights);
// Writes strip_size bytes.
void matrix_pack_strip(const matrix *weights, int strip, void *scratch, uint8_t *out);
