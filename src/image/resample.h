// Scaling an image by separable convolution, to the same bytes as Pillow.
#pragma once

#include "image/tiling.h"

// The source is centred on a canvas, the canvas is scaled, and the result is laid on the target.
// Only what lands on the target is computed, so the canvas and its scaled size may be huge.
typedef struct resampling {
    image_filter filter;
    image_size canvas;
    uint8_t margin[IMAGE_CHANNELS]; // the canvas's colour
    image_size scaled;
    int left, top; // of the result on the target; either may be negative
} resampling;

// The most that it holds in weights and lines, for each pixel of the canvas's longer side.
enum { RESAMPLE_LINE_BYTES = 160 };

// Leaves the target's other pixels alone. The result must overlap it.
bool resample(const image *source, const resampling *how, image *target, brisk_error *error);
