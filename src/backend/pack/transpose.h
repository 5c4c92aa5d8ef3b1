// Transposes items of two or four bytes, in tiles of the 16-byte vectors that every CPU has.
#pragma once

#include "base/util.h"

enum { TRANSPOSE_TILE_BYTES = 16 };

typedef uint16_t tile_halves __attribute__((vector_size(TRANSPOSE_TILE_BYTES)));
typedef uint32_t tile_words __attribute__((vector_size(TRANSPOSE_TILE_BYTES)));

// Alternates the items of the two lines' first or second halves.
ALWAYS_INLINE tile_words zip_lines(size_t item_size, tile_words a, tile_words b, int half) {
    int w = 2 * half, h = 4 * half;
    if (item_size == 4)
        return (tile_words){a[w], b[w], a[w + 1], b[w + 1]};
    tile_halves x = (tile_halves)a, y = (tile_halves)b;
    return (tile_words)(tile_halves){x[h],     y[h],     x[h + 1], y[h + 1],
                                     x[h + 2], y[h + 2], x[h + 3], y[h + 3]};
}

// Steps are in bytes.
ALWAYS_INLINE void transpose_tile(size_t item_size, const uint8_t *from, size_t from_step,
                                  uint8_t *to, size_t to_step) {
    size_t side = TRANSPOSE_TILE_BYTES / item_size;
    tile_words lines[8], zipped[8];
    for (size_t i = 0; i < side; i++)
        memcpy(&lines[i], from + i * from_step, sizeof *lines);
    for (size_t round = 1; round < side; round *= 2) {
        for (size_t i = 0; i < side / 2; i++) {
            zipped[2 * i] = zip_lines(item_size, lines[i], lines[i + side / 2], 0);
            zipped[2 * i + 1] = zip_lines(item_size, lines[i], lines[i + side / 2], 1);
        }
        for (size_t i = 0; i < side; i++)
            lines[i] = zipped[i];
    }
    for (size_t i = 0; i < side; i++)
        memcpy(to + i * to_step, &lines[i], sizeof *lines);
}

// to[column * to_rows + row] = from[row * columns + column]. It goes by runs of columns, so that
// what it writes stays in the L1 cache.
ALWAYS_INLINE void transpose(size_t item_size, const uint8_t *from, size_t rows, size_t columns,
                             uint8_t *to, size_t to_rows) {
    enum { RUN_COLUMNS = 128 };
    size_t side = TRANSPOSE_TILE_BYTES / item_size;
    for (size_t first = 0; first < columns; first += RUN_COLUMNS) {
        size_t end = MIN(first + RUN_COLUMNS, columns), row = 0;
        for (; end % side == 0 && row + side <= rows; row += side)
            for (size_t column = first; column < end; column += side)
                transpose_tile(item_size, from + (row * columns + column) * item_size,
                               columns * item_size, to + (column * to_rows + row) * item_size,
                               to_rows * item_size);
        for (; row < rows; row++)
            for (size_t column = first; column < end; column++)
                memcpy(to + (column * to_rows + row) * item_size,
                       from + (row * columns + column) * item_size, item_size);
    }
}
