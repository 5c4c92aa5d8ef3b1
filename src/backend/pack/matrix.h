// A weight matrix as the kernels want it: see layout.h.
#pragma once

#include "backend/pack/layout.h"
#include "base/error.h"
#include "store/tensor.h"

// What a set of kernels asks of the packer.
typedef struct packing {
    int strip_rows;
    bool signed_bytes; // weights of reach 255 are multiplied as signed, without a zero
    bool bf16_pairs;
    bool f16_pairs;
    bool int16_pairs; // for all float weights
} packing;

// How a matrix wants its inputs. Matrices with equal forms share them.
typedef struct input_form {
    int32_t bf16;  // float weights take inputs rounded to bf16, not f32
    int32_t int16; // or to 16-bit integers
    int32_t group; // 0 for float weights, and then so is the rest
    int32_t span;
    int32_t limit;  // codes run from -limit to limit
    int32_t zero;   // what the kernels' weights hold above their true level
    int32_t paired; // whether codes are biased for paired products: see cpu/kernel/dot.h
    float unit;     // folded into the scales
} input_form;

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
bool matrix_describe(const tensor *source, packing style, matrix *out, brisk_error *error);
size_t matrix_packed_size(const matrix *weights);
// Whether packing takes markedly more memory than the file does.
bool matrix_is_widened(const matrix *weights);

size_t matrix_pack_scratch_size(const matrix *weights);
// Writes strip_size bytes.
void matrix_pack_strip(const matrix *weights, int strip, void *scratch, uint8_t *out);
