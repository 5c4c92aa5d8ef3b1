// What the decoders of the file formats share.
#pragma once

#include "image/image.h"

// A picture as its file stores it. The caller frees the pixels, even after a failure.
typedef struct raster {
    image_size size;
    bool has_alpha; // as a fourth byte of each pixel
    uint8_t *pixels;
    int orientation; // EXIF's 1 to 8, or 0 if the file has none
} raster;

// Checks the size against the limits first.
bool raster_allocate(raster *out, uint32_t width, uint32_t height, int channels,
                     brisk_error *error);
// Makes the pixels opaque and upright, and moves them to `out`.
bool raster_finish(raster *stored, image *out, brisk_error *error);

// From an EXIF block, with or without its "Exif" label; 0 if it holds no valid one.
int exif_orientation(const uint8_t *block, size_t length);

bool decode_jpeg(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
bool decode_png(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
bool decode_webp(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
