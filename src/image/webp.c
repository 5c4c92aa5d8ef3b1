// WebP, through libwebp.
#include <errno.h>
#include <webp/decode.h>

#include "image/decoder.h"

enum { RIFF_HEADER_BYTES = 12, CHUNK_HEADER_BYTES = 8, LOSSY = 1 };

// Lossless data, which transparency is too, is decoded whole. It may have a group of codes for
// every few pixels, and a group that takes two bytes of the file becomes tables of many more.
enum { LOSSLESS_PIXEL_BYTES = 6, GROUP_PIXELS = 16, MOST_GROUPS = 1 << 16, GROUP_BYTES = 12 << 10 };

static size_t lossless_bytes(size_t pixels, size_t length) {
    size_t groups = MIN(MIN(pixels / GROUP_PIXELS + 1, length / 2), MOST_GROUPS);
    return pixels * LOSSLESS_PIXEL_BYTES + groups * GROUP_BYTES;
}

// The library reports some failed allocations as damage.
static bool check(VP8StatusCode status, brisk_error *error) {
    if (status == VP8_STATUS_OK)
        return true;
    if (status == VP8_STATUS_OUT_OF_MEMORY || errno == ENOMEM)
        return error_no_memory(error);
    return error_field(error, "", "the WebP file is %s",
                       status == VP8_STATUS_NOT_ENOUGH_DATA ? "cut short" : "damaged");
}

static int find_orientation(const uint8_t *bytes, size_t length) {
    for (size_t at = RIFF_HEADER_BYTES; at + CHUNK_HEADER_BYTES <= length;) {
        const uint8_t *chunk = bytes + at;
        size_t size = chunk[4] | chunk[5] << 8 | chunk[6] << 16 | (size_t)chunk[7] << 24;
        at += CHUNK_HEADER_BYTES;
        if (memcmp(chunk, "EXIF", 4) == 0)
            return exif_orientation(bytes + at, MIN(size, length - at));
        at += size + size % 2;
    }
    return 0;
}

static bool read_pixels(const uint8_t *bytes, size_t length, WebPDecoderConfig *config, raster *out,
                        brisk_error *error) {
    if (!raster_allocate(out, error))
        return false;
    int stride = out->size.width * out->channels;
    WebPDecBuffer *output = &config->output;
    output->colorspace = out->has_alpha ? MODE_RGBA : MODE_RGB;
    output->is_external_memory = 1;
    output->u.RGBA = (WebPRGBABuffer){out->pixels, stride, (size_t)stride * out->size.height};
    return check(WebPDecode(bytes, length, config), error);
}

bool decode_webp(const uint8_t *bytes, size_t length, raster *out, brisk_error *error) {
    WebPDecoderConfig config;
    errno = 0;
    if (!WebPInitDecoderConfig(&config))
        return error_set(error, BRISK_INTERNAL_ERROR, "brisk was built for another libwebp");
    if (!check(WebPGetFeatures(bytes, length, &config.input), error))
        return false;
    if (config.input.has_animation)
        return error_field(error, "", "the WebP file is an animation; send one of its frames");
    out->has_alpha = config.input.has_alpha;
    out->orientation = find_orientation(bytes, length);
    int width = config.input.width, height = config.input.height;
    if (out->has_alpha || config.input.format != LOSSY)
        out->library_bytes = lossless_bytes((size_t)width * height, length);
    return raster_set_size(out, width, height, IMAGE_CHANNELS + out->has_alpha, error) &&
           (out->header_only || read_pixels(bytes, length, &config, out, error));
}
