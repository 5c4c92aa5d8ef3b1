// Telling a file's format from its first bytes.
#include "image/image.h"

#include <stdlib.h>
#include <strings.h>

#include "image/decoder.h"

#define ADVICE "use JPEG, PNG or WebP"
#define SIGNATURE(offset, text) offset, text, sizeof(text) - 1

enum { MARKUP_BYTES = 1024 }; // searched for a tag

typedef struct file_format {
    const char *name;
    size_t offset;
    const char *signature;
    size_t length;
    bool (*decode)(const uint8_t *bytes, size_t length, raster *out, brisk_error *error);
    const char *media_type;
} file_format;

static const file_format formats[] = {
    {"JPEG", SIGNATURE(0, "\xFF\xD8\xFF"), decode_jpeg, "image/jpeg"},
    {"PNG", SIGNATURE(0, "\x89PNG"), decode_png, "image/png"},
    {"WebP", SIGNATURE(8, "WEBP"), decode_webp, "image/webp"},
    {"GIF", SIGNATURE(0, "GIF8")},
    {"BMP", SIGNATURE(0, "BM")},
    {"TIFF", SIGNATURE(0, "II*\0")},
    {"TIFF", SIGNATURE(0, "MM\0*")},
    {"AVIF", SIGNATURE(4, "ftypavi")},
    {"HEIC", SIGNATURE(4, "ftyphe")},
    {"HEIC", SIGNATURE(4, "ftypmif1")},
    {"video", SIGNATURE(4, "ftyp")},
    {"JPEG 2000", SIGNATURE(4, "jP  ")},
    {"JPEG XL", SIGNATURE(4, "JXL ")},
    {"JPEG XL", SIGNATURE(0, "\xFF\x0A")},
    {"PDF", SIGNATURE(0, "%PDF")},
};

static const file_format *format_of(const uint8_t *bytes, size_t length) {
    for (const file_format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (length >= format->offset + format->length &&
            memcmp(bytes + format->offset, format->signature, format->length) == 0)
            return format;
    return NULL;
}

// The first tag decides, since either kind of document can hold the other.
static const char *markup_name(const char *text, size_t length) {
    static const char *const tags[][2] = {
        {"<svg", "SVG"}, {"<html", "HTML"}, {"<!doctype html", "HTML"}};
    for (size_t at = 0; at < MIN(length, MARKUP_BYTES); at++)
        for (size_t i = 0; i < COUNT_OF(tags); i++)
            if (strlen(tags[i][0]) <= length - at &&
                strncasecmp(text + at, tags[i][0], strlen(tags[i][0])) == 0)
                return tags[i][1];
    return NULL;
}

// NULL after an error.
static const file_format *supported_format_of(const void *bytes, size_t length,
                                              brisk_error *error) {
    const file_format *format = format_of(bytes, length);
    if (format && format->decode)
        return format;
    const char *name = format ? format->name : markup_name(bytes, length);
    if (name)
        error_field(error, "", "the file is %s, which is not supported; " ADVICE, name);
    else if (length == 0)
        error_field(error, "", "the file is empty");
    else
        error_field(error, "", "the file's format is not recognised; " ADVICE);
    return NULL;
}

const char *image_media_type(const void *bytes, size_t length, brisk_error *error) {
    const file_format *format = supported_format_of(bytes, length, error);
    return format ? format->media_type : NULL;
}

bool image_measure(const void *bytes, size_t length, image_header *out, brisk_error *error) {
    const file_format *format = supported_format_of(bytes, length, error);
    raster stored = {.header_only = true};
    if (!format || !format->decode(bytes, length, &stored, error))
        return false;
    *out = raster_header(&stored);
    return true;
}

bool image_decode(const void *bytes, size_t length, image *out, brisk_error *error) {
    *out = (image){0};
    const file_format *format = supported_format_of(bytes, length, error);
    if (!format)
        return false;
    raster stored = {0};
    bool ok = format->decode(bytes, length, &stored, error) && raster_finish(&stored, out, error);
    free(stored.pixels);
    return ok;
}
