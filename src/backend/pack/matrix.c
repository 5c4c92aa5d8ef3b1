// Chooses a tensor's layout, and packs its rows into strips: without loss, but for int16_pairs.
#include "backend/pack/matrix.h"

#include "backend/pack/int16.h"
#include "backend/pack/transpose.h"

// Raises the levels until none is negative, which is how the kernels multiply them, and returns
// the largest.
static int raise_levels(const quant_coding *coding, matrix *out) {
    if (!coding->levels) {
        out->form.zero = coding->zero;
        return (1 << coding->bits) - 1;
    }
    int lowest = 0, highest = 0, odd = 0;
    for (int i = 0; i < 1 << coding->bits; i++) {
        lowest = MIN(lowest, coding->levels[i]);
        highest = MAX(highest, coding->levels[i]);
        odd |= coding->levels[i] & 1;
    }
    int step = odd ? 1 : 2;
    for (int i = 0; i < 1 << coding->bits; i++)
        out->levels[i] = (uint8_t)((coding->levels[i] - lowest) / step);
    out->form.zero = -lowest / step;
    out->form.unit *= (float)step;
    return (highest - lowest) / step;
}

static bool layout_fits(layout shape, const quant_format *format, int reach) {
    const quant_coding *coding = &format->coding;
    return shape.bits == coding->bits && shape.group == coding->group_values &&
           shape.nested == (format->block_values == BLOCK_COLUMNS) &&
           shape.has_min == coding->has_min && shape.has_levels == (coding->levels != NULL) &&
           shape.bf16_scale == coding->bf16_scale && shape.reach >= reach;
}

static bool describe_quantised(const quant_format *format, bool signed_bytes, matrix *out) {
    out->form.unit = format->coding.unit;
    int reach = raise_levels(&format->coding, out);
    int id = 0;
    while (id < QUANTISED_LAYOUT_COUNT && !layout_fits(layout_of((layout_id)id), format, reach))
        id++;
    if (id == QUANTISED_LAYOUT_COUNT)
        return false;
    layout shape = layout_of((layout_id)id);
    out->id = (layout_id)id;
    out->shape = shape;
    out->form.group = shape.group;
    out->form.span = shape.span;
    // Leaves room in a byte for an input plus a weight, as paired products need. Every kernel set
    // uses the same limit, so that they all give the same results.
    out->form.limit = can_pair(shape) ? (255 - reach) / 2 : 127;
    if (shape.reach == 255 && signed_bytes) {
        for (size_t i = 0; i < sizeof out->levels; i++)
            out->levels[i] = (uint8_t)(out->levels[i] - out->form.zero);
        out->code_flip = shape.bits == 8 ? 0x80 : 0;
        out->form.zero = 0;
    }
    int row_size = out->columns / BLOCK_COLUMNS * block_header_bytes(shape) +
                   out->columns / CHUNK_COLUMNS * chunk_bytes(shape);
    out->strip_size = (size_t)row_size * (size_t)out->strip_rows;
    return true;
}

bool matrix_describe(const tensor *source, packing style, matrix *out, brisk_error *error) {
    *out = (matrix){
        .source = source,
        .rows = (int)tensor_row_count(source),
        .columns = (int)tensor_columns(source),
        .strip_rows = style.strip_rows,
        .strip_count = (int)DIV_UP(tensor_row_count(source), style.strip_rows),
    };
    const quant_format *format = quant_format_of(source->type);
    if (!format->split && style.int16_pairs && out->columns % 2 == 0) {
        out->id = LAYOUT_INT16_PAIRS;
        out->form.int16 = true;
        size_t scales = sizeof(float) * (size_t)DIV_UP(out->columns, BLOCK_COLUMNS);
        out->strip_size = (sizeof(int16_t) * out->columns + scales) * (size_t)out->strip_rows;
        return true;
    }
    if (!format->split) {
        out->id = source->type == QUANT_F32   ? LAYOUT_F32
                  : source->type == QUANT_F16 ? LAYOUT_F16
                                              : LAYOUT_BF16;
        out->form.bf16 = out->id == LAYOUT_BF16 && style.bf16_pairs && out->columns % 2 == 0;
        if (out->form.bf16)
            out->id = LAYOUT_BF16_PAIRS;
        if (out->id == LAYOUT_F16 && style.f16_pairs && out->columns % 2 == 0)
            out->id = LAYOUT_F16_PAIRS;
        out->strip_size = tensor_row_size(source) * (size_t)out->strip_rows;
        return true;
    }
    return describe_quantised(format, style.signed_bytes, out) ||
           error_set(error, BRISK_BAD_MODEL, "tensor %s: the kernels cannot run type %s",
                     source->name, format->name);
}

size_t matrix_packed_size(const matrix *weights) {
    return weights->strip_size * (size_t)weights->strip_count;
}

bool matrix_is_widened(const matrix *weights) {
    return weights->strip_size / (size_t)weights->strip_rows * 10 >
           tensor_row_size(weights->source) * 11;
}

// ---- Packing. Each function writes one row of the strip, in steps of strip_rows items. ----

static size_t strip_source_size(const matrix *weights) {
    return tensor_row_size(weights->source) * (size_t)weights->strip_rows;
}

size_t matrix_pack_scratch_size(const matrix *weights) {
    return tensor_is_converted(weights->source) ? strip_source_size(weights) : 0;
}

// One row's block, split.
typedef struct row_block {
    uint32_t quads[BLOCK_CHUNKS][CHUNK_QUADS];
    uint16_t scales[BLOCK_CHUNKS];
    uint16_t mins[BLOCK_CHUNKS];
    int8_t group_scales[BLOCK_MAX_GROUPS];
    int8_t group_mins[BLOCK_MAX_GROUPS];
} row_block;

// The scalar kernels' strips are too narrow to keep words aligned.
typedef uint32_t loose_word __attribute__((aligned(1)));

ALWAYS_INLINE void pack_plane(int code_bits, bool high, const uint32_t quads[CHUNK_QUADS],
                              uint32_t flip, loose_word *words, size_t step) {
    int from = high ? low_plane_bits(code_bits) : 0;
    int bits = high ? code_bits - from : low_plane_bits(code_bits);
    uint32_t mask = ((1U << bits) - 1) * 0x01010101U;
    for (int w = 0; w < bits; w++) {
        int first = w * 8 / bits;
        uint32_t word = 0;
        for (int i = 0; i < 8 / bits; i++)
            word |= (quads[first + i] >> from & mask) << i * bits;
        words[plane_word(code_bits, high, first) * step] = word ^ flip;
    }
}

ALWAYS_INLINE void pack_scales(layout shape, const row_block *parts, int index, uint16_t *halves,
                               size_t step) {
    halves[0] = parts->scales[index];
    if (shape.has_min)
        halves[step] = parts->mins[index];
}

ALWAYS_INLINE void pack_group_factors(layout shape, const row_block *parts, int chunk,
                                      int8_t *factors, size_t step) {
    int groups = CHUNK_COLUMNS / shape.group;
    for (int g = chunk * groups; g < (chunk + 1) * groups; g++) {
        factors[0] = parts->group_scales[g];
        if (has_nibble_factors(shape))
            factors[0] = (int8_t)(factors[0] | parts->group_mins[g] << 4);
        else if (shape.has_min)
            factors[step] = parts->group_mins[g];
        factors += group_factor_bytes(shape) * step;
    }
}

ALWAYS_INLINE void pack_block(const matrix *weights, layout shape, const row_block *parts,
                              int chunk_count, size_t row, uint8_t *block) {
    size_t step = (size_t)weights->strip_rows;
    uint32_t flip = shape.bits == 8 ? weights->code_flip * 0x01010101U : 0;
    if (shape.nested)
        pack_scales(shape, parts, 0, (uint16_t *)block + row, step);
    for (int c = 0; c < chunk_count; c++) {
        uint8_t *chunk = block + (block_header_bytes(shape) + c * chunk_bytes(shape)) * step;
        if (shape.nested)
            pack_group_factors(shape, parts, c, (int8_t *)chunk + row, step);
        else
            pack_scales(shape, parts, c, (uint16_t *)chunk + row, step);
        loose_word *words = (loose_word *)(chunk + chunk_header_bytes(shape) * step) + row;
        pack_plane(shape.bits, false, parts->quads[c], flip, words, step);
        if (shape.bits > low_plane_bits(shape.bits))
            pack_plane(shape.bits, true, parts->quads[c], 0, words, step);
    }
}

// Goes block by block, so that what it writes stays in the L1 cache.
ALWAYS_INLINE void pack_quantised(const matrix *weights, layout shape, const uint8_t *rows,
                                  size_t row_count, uint8_t *out) {
    const quant_format *format = quant_format_of(weights->source->type);
    size_t row_size = tensor_row_size(weights->source);
    size_t source_block_size = quant_size(weights->source->type, BLOCK_COLUMNS);
    row_block parts;
    quant_parts into = {(uint8_t *)parts.quads, parts.scales, parts.mins, parts.group_scales,
                        parts.group_mins};
    for (int left = weights->columns / CHUNK_COLUMNS; left > 0; left -= BLOCK_CHUNKS) {
        int chunk_count = MIN(left, BLOCK_CHUNKS);
        for (size_t row = 0; row < row_count; row++) {
            // The hardware's prefetcher cannot follow so many rows at once.
            for (size_t at = source_block_size; at < 2 * source_block_size; at += 64)
                __builtin_prefetch(rows + row * row_size + at);
            format->split(rows + row * row_size, shape.nested ? 1 : (size_t)chunk_count, &into);
            pack_block(weights, shape, &parts, chunk_count, row, out);
        }
        rows += source_block_size;
        out += block_bytes(shape) * weights->strip_rows;
    }
}

ALWAYS_INLINE void pack_floats(const matrix *weights, size_t item_size, const uint8_t *rows,
                               size_t row_count, uint8_t *out) {
    size_t row_size = tensor_row_size(weights->source);
    transpose(item_size, rows, row_count, row_size / item_size, out, (size_t)weights->strip_rows);
}

static float sum_of_squares(const float *values, int count) {
    enum { LANES = 16 };
    float lanes[LANES] = {0}, sum = 0;
    int at = 0;
    for (; at + LANES <= count; at += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += values[at + lane] * values[at + lane];
    for (; at < count; at++)
        sum += values[at] * values[at];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static void pack_int16(const matrix *weights, const uint8_t *rows, size_t row_count, uint8_t *out) {
    quant_type type = weights->source->type;
    size_t step = (size_t)weights->strip_rows, row_size = tensor_row_size(weights->source);
    for (int first = 0; first < weights->columns; first += BLOCK_COLUMNS) {
        size_t count = (size_t)MIN(weights->columns - first, BLOCK_COLUMNS);
        float *scales = (float *)(out + sizeof(int16_t) * count * step);
        for (size_t row = 0; row < row_count; row++) {
            float values[BLOCK_COLUMNS];
            int16_t codes[BLOCK_COLUMNS];
            quant_decode(type, rows + row * row_size + quant_size(type, first), count, values);
            scales[row] =
                int16_round(values, (int)count, sum_of_squares(values, (int)count), codes);
            for (size_t pair = 0; pair < count / 2; pair++)
                memcpy(out + 4 * (pair * step + row), codes + 2 * pair, 4);
        }
        out = (uint8_t *)(scales + step);
    }
}

void matrix_pack_strip(const matrix *weights, int strip, void *scratch, uint8_t *out) {
    int first = strip * weights->strip_rows;
    size_t count = (size_t)MIN(weights->rows - first, weights->strip_rows);
    const uint8_t *rows = tensor_rows(weights->source, first, (int64_t)count, scratch);
    if (count < (size_t)weights->strip_rows)
        memset(out, 0, weights->strip_size);
    switch (weights->id) {
#define PACK_LAYOUT(name, ...)                                                                     \
    case LAYOUT_##name:                                                                            \
        pack_quantised(weights, layout_of(LAYOUT_##name), rows, count, out);                       \
        break;
        QUANTISED_LAYOUTS(PACK_LAYOUT)
    case LAYOUT_INT16_PAIRS:
        pack_int16(weights, rows, count, out);
        break;
    case LAYOUT_F32:
    case LAYOUT_BF16_PAIRS:
    case LAYOUT_F16_PAIRS:
        pack_floats(weights, 4, rows, count, out);
        break;
    default:
        pack_floats(weights, 2, rows, count, out);
    }
}
