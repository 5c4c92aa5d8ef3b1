// Cutting an image into the tiles that a vision tower reads, as transformers does.
#pragma once

#include "image/image.h"

enum { TILING_MAX_GRIDS = 64 };

typedef enum tiling_kind {
    TILING_CROP,  // LLaVA 1.5 in transformers: the short side scaled to `edge`, and the middle kept
    TILING_PAD,   // LLaVA 1.5 as trained: padded to a square with the mean colour, then as above
    TILING_GRID,  // LLaVA 1.6: the whole image, then the tiles of the best-fitting grid
    TILING_SPLIT, // SmolVLM: the long side scaled to `edge`; its tiles, then the whole image
    TILING_SQUARE, // Gemma: stretched to one tile
    TILING_AREA,   // Qwen: one tile of about the image's shape, its sides multiples of tile_size
} tiling_kind;

// The values are Pillow's, as preprocessor_config.json has them.
typedef enum image_filter {
    FILTER_LANCZOS = 1,
    FILTER_BILINEAR = 2,
    FILTER_BICUBIC = 3,
} image_filter;

typedef struct tiling_rule {
    tiling_kind kind;
    image_filter filter;
    int tile_size;              // pixels a side
    int edge;                   // unused with TILING_GRID and the last two
    bool whole_only;            // with TILING_SPLIT: do_image_splitting is off
    float mean[IMAGE_CHANNELS]; // from 0 to 1
    int grid_count;
    image_size grids[TILING_MAX_GRIDS]; // in pixels, multiples of tile_size
    int least_area;                     // with TILING_AREA, in pixels
    int most_area;
} tiling_rule;

typedef struct tiles {
    int count;
    int columns; // of the tiles other than the whole image's, which go row by row; 0 if none
    int rows;
    image_size size; // of each
    uint8_t *pixels; // [count][height][width][red, green, blue], for the owner to free
} tiles;

static inline size_t tile_bytes(const tiles *cut) {
    return (size_t)cut->size.width * (size_t)cut->size.height * IMAGE_CHANNELS;
}

// A rule that cannot be followed fails as BRISK_BAD_MODEL.
bool tiles_cut(const tiling_rule *rule, const image *source, tiles *out, brisk_error *error);
// Gives all of the same but the pixels.
bool tiles_measure(const tiling_rule *rule, image_size size, tiles *out, brisk_error *error);
// What the time of cutting grows with: the image's pixels, and any padding that is scaled with
// them.
int64_t tiles_source_pixels(const tiling_rule *rule, image_size size);
// About the most that cutting holds at once, besides the image and its tiles.
size_t tiles_working_bytes(const tiling_rule *rule, image_size size, const tiles *shape);
