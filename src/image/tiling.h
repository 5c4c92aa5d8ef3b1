// Cutting an image into the square tiles that a vision tower reads, as transformers does.
#pragma once

#include "image/image.h"

enum { TILING_MAX_GRIDS = 64 };

typedef enum tiling_kind {
    TILING_CROP,  // LLaVA 1.5 in transformers: the short side scaled to `edge`, and the middle kept
    TILING_PAD,   // LLaVA 1.5 as trained: padded to a square with the mean colour, then as above
    TILING_GRID,  // LLaVA 1.6: the whole image, then the tiles of the best-fitting grid
    TILING_SPLIT, // SmolVLM: the long side scaled to `edge`; its tiles, then the whole image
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
    int edge;                   // unused with TILING_GRID
    bool whole_only;            // with TILING_SPLIT: do_image_splitting is off
    float mean[IMAGE_CHANNELS]; // from 0 to 1
    int grid_count;
    image_size grids[TILING_MAX_GRIDS]; // in pixels, multiples of tile_size
} tiling_rule;

typedef struct tiles {
    int count;
    int columns; // of the tiles other than the whole image's, which go row by row; 0 if none
    int rows;
    uint8_t *pixels; // [count][tile_size][tile_size][red, green, blue], for the owner to free
} tiles;

// A rule that cannot be followed fails as BRISK_BAD_MODEL.
bool tiles_cut(const tiling_rule *rule, const image *source, tiles *out, brisk_error *error);
