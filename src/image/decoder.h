// What the decoders of the file formats share.
#pragma once

#include "image/image.h"

// A picture as its file stores it. The caller frees the pixels, even after a failure.
typedef struct raster {
    bool header_only; // set by the caller, who then gets no pixels
    image_size size;
    int channels;         // that the library writes
    bool has_alpha;       // as the fourth
    int orientation;      // EXIF's 1 to 8, or 0 if the file has none
    size_t library_bytes; // that it holds besides, beyond a few rows
    uint8_t *pixels;
} raster;

// Fails past the limits.
bool raster_set_size(raster *out, uint32_t width, uint32_t height, int channels,
                     brisk_error *error);
bool raster_allocate(raster *out, brisk_error *error);
image_header raster_header(const raster *stored);
// Makes the pixels opaque and upright, and moves them to `out`.
bool raster_finish(raster *stored, image *out, brisk_error *error);

// From an EXIF block, with or without its "Exif" label; 0 if it holds no valid one.
int exif_orientation(const uint8_t *block, size_t length);

bool decode_jpeg(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
bool decode_png(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
bool decode_webp(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
