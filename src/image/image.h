// Pictures from the bytes of their files. Any thread may call these.
#pragma once

#include "base/error.h"

enum { IMAGE_MAX_PIXELS = 64 * 1024 * 1024, IMAGE_MAX_SIDE = 65535, IMAGE_CHANNELS = 3 };

typedef struct image_size {
    int width;
    int height;
} image_size;

// Upright, and composited on white if it had transparency.
typedef struct image {
    image_size size;
    uint8_t *pixels; // [height][width][red, green, blue], for the owner to free
} image;

typedef struct image_header {
    image_size size;      // upright
    size_t result_bytes;  // that the pixels are given
    size_t working_bytes; // about the most that decoding holds at once, those included
} image_header;

// JPEG, PNG or WebP, recognised by the bytes. A file that is damaged, of another format or too
// large fails as BRISK_INVALID_ARGUMENT, with a message that reads well after "image 2: ".
bool image_decode(const void *bytes, size_t length, image *out, brisk_error *error);
// Checks the same limits, and decodes nothing.
bool image_measure(const void *bytes, size_t length, image_header *out, brisk_error *error);
// Such as "image/png", from the first bytes alone; NULL, with the same errors, for other formats.
const char *image_media_type(const void *bytes, size_t length, brisk_error *error);
