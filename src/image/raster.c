// From pixels as they are stored to pixels as they are seen.
#include <stdlib.h>

#include "image/decoder.h"

enum {
    TURN_BAND = 32,  // rows turned together, so that columns are read a cache line at a time
    ROW_BYTES = 256, // for each column, in the rows that a library works on
};

bool raster_set_size(raster *out, uint32_t width, uint32_t height, int channels,
                     brisk_error *error) {
    if ((uint64_t)width * height > IMAGE_MAX_PIXELS || MAX(width, height) > IMAGE_MAX_SIDE)
        return error_field(error, "",
                           "%u x %u pixels is past the limit of %d in all and %d a side; "
                           "scale it down",
                           width, height, IMAGE_MAX_PIXELS, IMAGE_MAX_SIDE);
    out->size = (image_size){(int)width, (int)height};
    out->channels = channels;
    return true;
}

static size_t pixel_count(const raster *stored) {
    return (size_t)stored->size.width * stored->size.height;
}

bool raster_allocate(raster *out, brisk_error *error) {
    out->pixels = malloc(pixel_count(out) * out->channels);
    return out->pixels || error_no_memory(error);
}

static void composite_on_white(raster *stored) {
    const uint8_t *from = stored->pixels;
    uint8_t *to = stored->pixels;
    for (size_t left = pixel_count(stored); left > 0; left--, from += IMAGE_CHANNELS + 1) {
        unsigned alpha = from[IMAGE_CHANNELS];
        for (int c = 0; c < IMAGE_CHANNELS; c++)
            *to++ = (uint8_t)(255 - ((255 - from[c]) * alpha + 127) / 255);
    }
}

// Where the upright picture's pixels are among the stored ones.
typedef struct walk {
    image_size size;
    ptrdiff_t start, right, down;
} walk;

static walk walk_of(const raster *stored) {
    int turn = stored->orientation;
    bool from_right = turn == 2 || turn == 3 || turn == 7 || turn == 8;
    bool from_bottom = turn == 3 || turn == 4 || turn == 6 || turn == 7;
    ptrdiff_t width = stored->size.width, height = stored->size.height;
    ptrdiff_t start = (from_right ? width - 1 : 0) + (from_bottom ? (height - 1) * width : 0);
    ptrdiff_t along_row = from_right ? -1 : 1, along_column = from_bottom ? -width : width;
    if (turn >= 5)
        return (walk){{(int)height, (int)width}, start, along_column, along_row};
    return (walk){stored->size, start, along_row, along_column};
}

image_header raster_header(const raster *stored) {
    size_t pixels = pixel_count(stored), rows = (size_t)stored->size.width * ROW_BYTES;
    size_t turned = stored->orientation > 1 ? pixels * IMAGE_CHANNELS : 0;
    size_t result = pixels * stored->channels;
    return (image_header){walk_of(stored).size, result,
                          result + MAX(stored->library_bytes + rows, turned)};
}

static bool turn_upright(raster *stored, brisk_error *error) {
    uint8_t *upright = malloc(pixel_count(stored) * IMAGE_CHANNELS);
    if (!upright)
        return error_no_memory(error);
    const uint8_t *pixels = stored->pixels;
    walk path = walk_of(stored);
    for (int top = 0; top < path.size.height; top += TURN_BAND)
        for (ptrdiff_t x = 0; x < path.size.width; x++)
            for (ptrdiff_t y = top; y < MIN(top + TURN_BAND, path.size.height); y++)
                memcpy(upright + (y * path.size.width + x) * IMAGE_CHANNELS,
                       pixels + (path.start + x * path.right + y * path.down) * IMAGE_CHANNELS,
                       IMAGE_CHANNELS);
    free(stored->pixels);
    *stored = (raster){.size = path.size, .pixels = upright};
    return true;
}

bool raster_finish(raster *stored, image *out, brisk_error *error) {
    if (stored->has_alpha)
        composite_on_white(stored);
    if (stored->orientation > 1 && !turn_upright(stored, error))
        return false;
    *out = (image){stored->size, stored->pixels};
    stored->pixels = NULL;
    return true;
}
