#include "store/tensor.h"

#include "base/region.h"

// Weights converted at a time: a whole number of blocks in every format.
enum { CHUNK = 1024 };
enum { MXFP4_VALUES = 32, MXFP4_CODE_BYTES = MXFP4_VALUES / 2 };

size_t tensor_row_size(const tensor *source) {
    return quant_size(source->type, tensor_columns(source));
}

size_t tensor_size(const tensor *source) {
    return tensor_row_size(source) * tensor_row_count(source);
}

// ---- Views ----

// Counted in weights.
typedef struct stored_matrix {
    const tensor *source;
    size_t start;
    size_t size;
} stored_matrix;

static stored_matrix matrix_of_row(const tensor *shown, int64_t row) {
    const tensor_view *view = shown->view;
    size_t index = (size_t)(row / shown->dims[1]);
    const tensor *source = view->sources[view->source_count > 1 ? index : 0];
    size_t size = (size_t)(source->dims[0] * source->dims[1]);
    return (stored_matrix){source, view->source_count > 1 ? 0 : index * size, size};
}

// A GGUF block is its exponent, and then code i beside code i + 16.
static void gather_mxfp4(const uint8_t *codes, const uint8_t *exponents, size_t blocks,
                         uint8_t *out) {
    enum { HALF = MXFP4_CODE_BYTES / 2 };
    for (size_t block = 0; block < blocks; block++, codes += MXFP4_CODE_BYTES) {
        *out++ = exponents[block];
        for (int i = 0; i < HALF; i++) {
            *out++ = (uint8_t)((codes[i] & 15) | codes[HALF + i] << 4);
            *out++ = (uint8_t)(codes[i] >> 4 | (codes[HALF + i] & 0xF0));
        }
    }
}

ALWAYS_INLINE void gather_floats(const tensor_view *view, const uint8_t *row, size_t size,
                                 size_t step, size_t first, size_t count, uint8_t *out) {
    for (size_t i = 0; i < count; i++) {
        size_t column = view->columns ? (size_t)view->columns[first + i] : first + i;
        memcpy(out + i * size, row + column * step * size, size);
    }
}

// Some of a row in stored_type: in the file, or gathered into `out`.
static const uint8_t *stored_part(const tensor *shown, int64_t row, size_t first, size_t count,
                                  uint8_t *out) {
    quant_type type = shown->stored_type;
    const tensor_view *view = shown->view;
    if (!view)
        return shown->data + quant_size(type, row * tensor_columns(shown) + first);
    stored_matrix stored = matrix_of_row(shown, row);
    const uint8_t *data = stored.source->data;
    size_t width = (size_t)tensor_columns(stored.source);
    row = view->rows ? view->rows[row % shown->dims[1]] : row % shown->dims[1];
    size_t start = stored.start + (size_t)row * (view->transposed ? 1 : width);
    if (view->exponents) {
        gather_mxfp4(data + (start + first) / 2, view->exponents + (start + first) / MXFP4_VALUES,
                     count / MXFP4_VALUES, out);
        return out;
    }
    if (!view->columns && !view->transposed)
        return data + quant_size(type, start + first);
    size_t step = view->transposed ? width : 1;
    if (type == QUANT_F32)
        gather_floats(view, data + start * sizeof(float), sizeof(float), step, first, count, out);
    else
        gather_floats(view, data + start * sizeof(uint16_t), sizeof(uint16_t), step, first, count,
                      out);
    return out;
}

// ---- Reading ----

// The same in `type`.
static const uint8_t *part_of_row(const tensor *source, int64_t row, size_t first, size_t count,
                                  uint8_t *out) {
    if (source->type == source->stored_type)
        return stored_part(source, row, first, count, out);
    uint8_t gathered[CHUNK * sizeof(float)];
    float values[CHUNK];
    quant_decode(source->stored_type, stored_part(source, row, first, count, gathered), count,
                 values);
    const quant_format *format = quant_format_of(source->type);
    format->encode(values, count / format->block_values, out);
    return out;
}

const void *tensor_rows(const tensor *source, int64_t first, int64_t count, void *scratch) {
    if (!tensor_is_converted(source))
        return source->data + first * tensor_row_size(source);
    size_t total = tensor_columns(source);
    uint8_t *out = scratch;
    for (int64_t row = first; row < first + count; row++) {
        for (size_t done = 0; done < total; done += CHUNK) {
            size_t length = MIN(CHUNK, total - done), size = quant_size(source->type, length);
            memmove(out, part_of_row(source, row, done, length, out), size);
            out += size;
        }
    }
    return scratch;
}

void tensor_decode_row(const tensor *source, int64_t row, float *values) {
    size_t total = tensor_columns(source);
    for (size_t done = 0; done < total; done += CHUNK) {
        uint8_t converted[CHUNK * sizeof(float)];
        size_t count = MIN(CHUNK, total - done);
        quant_decode(source->type, part_of_row(source, row, done, count, converted), count,
                     values + done);
    }
}

static void evict(const tensor *source, size_t first, size_t count, bool codes_only) {
    if (source->mapped)
        region_evict(source->data +
                         (codes_only ? first / 2 : quant_size(source->stored_type, first)),
                     codes_only ? count / 2 : quant_size(source->stored_type, count));
}

// A view's rows lie anywhere in their matrix, so that goes with the last of them.
void tensor_evict_rows(const tensor *source, int64_t first, int64_t count) {
    if (!source->view) {
        evict(source, first * tensor_columns(source), count * tensor_columns(source), false);
        return;
    }
    int64_t height = source->dims[1];
    for (int64_t last = first - first % height + height - 1; last < first + count; last += height) {
        stored_matrix stored = matrix_of_row(source, last);
        evict(stored.source, stored.start, stored.size, source->view->exponents != NULL);
    }
}
