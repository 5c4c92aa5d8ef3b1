// WebP, through libwebp.
#include <webp/decode.h>

#include "image/decoder.h"

enum { RIFF_HEADER_BYTES = 12, CHUNK_HEADER_BYTES = 8 };

static bool check(VP8StatusCode status, brisk_error *error) {
    if (status == VP8_STATUS_OK)
        return true;
    if (status == VP8_STATUS_OUT_OF_MEMORY)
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

bool decode_webp(const uint8_t *bytes, size_t length, raster *out, brisk_error *error) {
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return error_set(error, BRISK_INTERNAL_ERROR, "brisk was built for another libwebp");
    if (!check(WebPGetFeatures(bytes, length, &config.input), error))
        return false;
    if (config.input.has_animation)
        return error_field(error, "", "the WebP file is an animation; send one of its frames");
    out->has_alpha = config.input.has_alpha;
    out->orientation = find_orientation(bytes, length);
    int channels = IMAGE_CHANNELS + out->has_alpha;
    if (!raster_allocate(out, config.input.width, config.input.height, channels, error))
        return false;
    int stride = out->size.width * channels;
    config.output.colorspace = out->has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){out->pixels, stride, (size_t)stride * out->size.height};
    return check(WebPDecode(bytes, length, &config), error);
}
