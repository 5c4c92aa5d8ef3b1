// Reads packed weights (see backend/pack/layout.h). A thread takes four neighbouring rows, so that
// it loads sixteen bytes at a time, and each vector here has one item for each of those rows.
#pragma once

#include "backend/cuda/kernel/warp.cuh"

typedef struct chunk_place {
    layout_id id;
    const strips *weights;
    const uint8_t *block;
    const uint8_t *chunk;
    int first_row; // within the strip
} chunk_place;

DEVICE bool is_quantised(layout_id id) {
    return id < QUANTISED_LAYOUT_COUNT;
}

DEVICE chunk_place place_of(layout_id id, const strips *weights, int strip, int first_row,
                            unsigned chunk) {
    layout shape = layout_of(id);
    unsigned step =
        is_quantised(id) ? chunk_bytes(shape) : CHUNK_COLUMNS * (id == LAYOUT_F32 ? 4 : 2);
    unsigned header = block_header_bytes(shape);
    const uint8_t *block = weights->data + strip * weights->strip_size +
                           chunk / BLOCK_CHUNKS * (header + BLOCK_CHUNKS * step) * GPU_STRIP_ROWS;
    return (chunk_place){id, weights, block,
                         block + (header + chunk % BLOCK_CHUNKS * step) * GPU_STRIP_ROWS,
                         first_row};
}

DEVICE four_words load_word(chunk_place place, int word) {
    int header = is_quantised(place.id) ? chunk_header_bytes(layout_of(place.id)) : 0;
    return load_once(place.chunk + (header + 4 * word) * GPU_STRIP_ROWS + 4 * place.first_row);
}

// ---- Quantised layouts ----

DEVICE four_words unpack_plane(chunk_place place, bool high, unsigned quad) {
    int all_bits = layout_of(place.id).bits, to = high ? low_plane_bits(all_bits) : 0;
    unsigned bits = high ? all_bits - to : low_plane_bits(all_bits);
    four_words word = load_word(place, plane_word(all_bits, high, (int)quad));
    return (word >> quad * bits % 8 & ((1U << bits) - 1) * 0x01010101U) << to;
}

DEVICE uint32_t look_up(const uint32_t levels[4], int bits, uint32_t codes) {
    uint32_t nibbles = permute(codes | codes >> 4, 0, 0x4420);
    uint32_t low = permute(levels[0], levels[1], nibbles & 0x7777);
    if (bits < 4)
        return low;
    uint32_t high = permute(levels[2], levels[3], nibbles & 0x7777);
    return permute(low, high, 0x3210 | (nibbles & 0x8888) >> 1);
}

// Four columns' levels, raised by strips.zero, in the bytes of each word.
DEVICE four_words unpack_quad(chunk_place place, int quad) {
    layout shape = layout_of(place.id);
    four_words codes = unpack_plane(place, false, quad);
    if (shape.bits > low_plane_bits(shape.bits))
        codes |= unpack_plane(place, true, quad);
    UNROLL for (int r = 0; r < 4; r++) {
        if (shape.has_levels)
            codes[r] = look_up(place.weights->levels, shape.bits, codes[r]);
    }
    return codes;
}

// A group's scale or, with `min`, its min.
DEVICE four_floats unpack_factor(chunk_place place, int group, bool min) {
    layout shape = layout_of(place.id);
    const uint8_t *header = shape.nested ? place.block : place.chunk;
    uint64_t halves = *(const uint64_t *)(header + 2 * (min * GPU_STRIP_ROWS + place.first_row));
    int line = group * group_factor_bytes(shape) + (min && !has_nibble_factors(shape));
    uint32_t bytes =
        shape.nested ? *(const uint32_t *)(place.chunk + line * GPU_STRIP_ROWS + place.first_row)
                     : 0;
    if (has_nibble_factors(shape))
        bytes = (min ? bytes >> 4 : bytes) & 0x0F0F0F0F;
    four_floats factors;
    UNROLL for (int r = 0; r < 4; r++) {
        uint16_t half = (uint16_t)(halves >> 16 * r);
        factors[r] = shape.bf16_scale ? float_of((uint32_t)half << 16) : half_to_float(half);
        if (shape.nested)
            factors[r] *= signed_byte(bytes, r);
    }
    return min ? factors : factors * place.weights->unit;
}

// ---- Any layout ----

DEVICE four_floats widen_pairs(layout_id id, four_words pairs, int which) {
    four_floats values;
    UNROLL for (int r = 0; r < 4; r++) {
        uint16_t half = (uint16_t)(pairs[r] >> 16 * which);
        values[r] = id == LAYOUT_F16_PAIRS ? half_to_float(half) : float_of((uint32_t)half << 16);
    }
    return values;
}

// The weights in one quarter of the chunk's columns.
DEVICE void unpack_values(chunk_place place, int quarter, four_floats values[8]) {
    layout shape = layout_of(place.id);
    if (!is_quantised(place.id)) {
        UNROLL for (int i = 0; i < 8; i++) {
            values[i] = place.id == LAYOUT_F32
                            ? (four_floats)load_word(place, 8 * quarter + i)
                            : widen_pairs(place.id, load_word(place, 4 * quarter + i / 2), i % 2);
        }
        return;
    }
    int group = shape.group < CHUNK_COLUMNS ? quarter / 2 : 0;
    four_floats scale = unpack_factor(place, group, false), min = {0};
    if (shape.has_min)
        min = unpack_factor(place, group, true);
    four_words quads[2] = {unpack_quad(place, 2 * quarter), unpack_quad(place, 2 * quarter + 1)};
    UNROLL for (int i = 0; i < 8; i++) {
        UNROLL for (int r = 0; r < 4; r++) {
            float level = byte_minus(quads[i / 4][r], i % 4, (float)place.weights->zero);
            values[i][r] = level * scale[r] - min[r];
        }
    }
}

// The same as halves, with each row's eight together.
DEVICE void unpack_halves(chunk_place place, int quarter, four_words rows[4]) {
    four_floats values[8];
    if (place.id != LAYOUT_F16_PAIRS)
        unpack_values(place, quarter, values);
    UNROLL for (int i = 0; i < 4; i++) {
        UNROLL for (int r = 0; r < 4; r++) {
            rows[r][i] = place.id == LAYOUT_F16_PAIRS
                             ? load_word(place, 4 * quarter + i)[r]
                             : pack_halves(values[2 * i][r], values[2 * i + 1][r]);
        }
    }
}
