#include "store/tensor.h"

#include "base/region.h"

// Weights converted at a time: a whole number of blocks in every format.
enum { CHUNK = 1024 };

static int64_t stored_index(const tensor *source, int64_t index) {
    int64_t within = source->paired_rows ? index % source->head_rows : 0;
    if (within >= source->paired_rows)
        return index;
    return index - within + within / 2 + within % 2 * (source->paired_rows / 2);
}

static const uint8_t *stored_at(const tensor *source, int64_t row, size_t offset) {
    return source->data + quant_size(source->stored_type, row * tensor_columns(source) + offset);
}

size_t tensor_row_size(const tensor *source) {
    return quant_size(source->type, tensor_columns(source));
}

size_t tensor_size(const tensor *source) {
    return tensor_row_size(source) * tensor_row_count(source);
}

static void convert_chunk(const tensor *source, const uint8_t *stored, size_t count, void *out) {
    const quant_format *format = quant_format_of(source->type);
    float values[CHUNK];
    quant_decode(source->stored_type, stored, count, values);
    format->encode(values, count / format->block_values, out);
}

static void convert_row(const tensor *source, int64_t row, uint8_t *out) {
    size_t total = tensor_columns(source);
    if (source->type == source->stored_type) {
        memcpy(out, stored_at(source, row, 0), tensor_row_size(source));
        return;
    }
    for (size_t done = 0; done < total; done += CHUNK)
        convert_chunk(source, stored_at(source, row, done), MIN(CHUNK, total - done),
                      out + quant_size(source->type, done));
}

const void *tensor_rows(const tensor *source, int64_t first, int64_t count, void *scratch) {
    if (!tensor_is_converted(source))
        return stored_at(source, first, 0);
    for (int64_t i = 0; i < count; i++)
        convert_row(source, stored_index(source, first + i),
                    (uint8_t *)scratch + i * tensor_row_size(source));
    return scratch;
}

void tensor_decode_row(const tensor *source, int64_t row, float *values) {
    size_t total = tensor_columns(source);
    if (source->paired_rows && tensor_row_count(source) == 1) {
        for (size_t i = 0; i < total; i++)
            quant_decode(source->type, stored_at(source, 0, stored_index(source, i)), 1,
                         values + i);
        return;
    }
    row = stored_index(source, row);
    if (source->type == source->stored_type) {
        quant_decode(source->type, stored_at(source, row, 0), total, values);
        return;
    }
    for (size_t done = 0; done < total; done += CHUNK) {
        uint8_t converted[CHUNK * sizeof(float)];
        size_t count = MIN(CHUNK, total - done);
        convert_chunk(source, stored_at(source, row, done), count, converted);
        quant_decode(source->type, converted, count, values + done);
    }
}

void tensor_evict_rows(const tensor *source, int64_t first, int64_t count) {
    if (source->mapped)
        region_evict(stored_at(source, first, 0),
                     quant_size(source->stored_type, count * tensor_columns(source)));
}
