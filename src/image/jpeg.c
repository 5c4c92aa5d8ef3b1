// JPEG, through libjpeg, which reports errors by a call that must not return.
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/decoder.h"

enum {
    // Encoders write about ten. Each costs a pass over the image, however few bytes it has.
    MAX_SCANS = 64,
    INKS = 4,
    LARGEST_UNIT = 32, // pixels a side, that are coded together
};

enum { MARKER = 0xFF, FIRST_SIZED_MARKER = 0xC0, SCAN_MARKER = 0xDA, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct jpeg_reader {
    struct jpeg_decompress_struct library;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    brisk_error *error;
} jpeg_reader;

static void on_error(j_common_ptr library) {
    jpeg_reader *reader = library->client_data;
    char cause[JMSG_LENGTH_MAX];
    reader->errors.format_message(library, cause);
    if (reader->errors.msg_code == JERR_OUT_OF_MEMORY)
        error_no_memory(reader->error);
    else if (reader->errors.msg_code == JWRN_JPEG_EOF)
        error_field(reader->error, "", "the JPEG file is cut short");
    else
        error_field(reader->error, "", "the JPEG file is damaged or unsupported: %s", cause);
    longjmp(reader->escape, 1);
}

// After most warnings the library makes pixels up. These few are the quirks of sound files.
static void on_message(j_common_ptr library, int level) {
    int code = library->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(library);
}

static void limit_scans(jpeg_reader *reader, size_t scans) {
    if (scans <= MAX_SCANS)
        return;
    error_field(reader->error, "", "the JPEG file has more than %d scans; save it again",
                MAX_SCANS);
    longjmp(reader->escape, 1);
}

// In a damaged file, the library may find scans that survey_markers did not.
static void on_progress(j_common_ptr library) {
    jpeg_reader *reader = library->client_data;
    limit_scans(reader, (size_t)reader->library.input_scan_number);
}

// Returns the number of scans. The library could keep the EXIF segments, but its time for that
// grows with the square of their number. XMP uses the same marker, and may come first.
static size_t survey_markers(const uint8_t *at, const uint8_t *end, int *orientation) {
    size_t scans = 0;
    while ((at = memchr(at, MARKER, (size_t)(end - at))) && end - at >= 4 && at[1] != JPEG_EOI) {
        int code = *++at;
        if (code < FIRST_SIZED_MARKER || code == MARKER || (code >= JPEG_RST0 && code < JPEG_EOI))
            continue;
        const uint8_t *body = at + 3;
        size_t size = MIN((size_t)MAX(at[1] << 8 | at[2], 2) - 2, (size_t)(end - body));
        if (code == EXIF_MARKER && scans == 0 && !*orientation)
            *orientation = exif_orientation(body, size);
        scans += code == SCAN_MARKER;
        at = body + size;
    }
    return scans;
}

// Inks are stored inverted, as Adobe's programs write them, so 255 lets all light through.
static void inks_to_light(uint8_t *pixels, size_t count) {
    for (size_t i = 0; i < count; i++) {
        unsigned black = pixels[i * INKS + 3];
        for (int c = 0; c < IMAGE_CHANNELS; c++)
            pixels[i * IMAGE_CHANNELS + c] = (uint8_t)((pixels[i * INKS + c] * black + 127) / 255);
    }
}

static bool describe(j_decompress_ptr library, raster *out, brisk_error *error) {
    size_t width = library->image_width, height = library->image_height;
    if (jpeg_has_multiple_scans(library)) // which add up in a coefficient for each sample
        out->library_bytes = ROUND_UP(width, LARGEST_UNIT) * ROUND_UP(height, LARGEST_UNIT) *
                             library->num_components * sizeof(JCOEF);
    return raster_set_size(out, width, height,
                           library->num_components == INKS ? INKS : IMAGE_CHANNELS, error);
}

static bool read_pixels(j_decompress_ptr library, raster *out, brisk_error *error) {
    int channels = out->channels;
    if (!raster_allocate(out, error))
        return false;
    library->out_color_space = channels == INKS ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(library);
    size_t width = library->output_width;
    while (library->output_scanline < library->output_height) {
        JSAMPROW row = out->pixels + library->output_scanline * width * channels;
        jpeg_read_scanlines(library, &row, 1);
    }
    if (channels == INKS)
        inks_to_light(out->pixels, width * library->output_height);
    return true;
}

static bool read_file(jpeg_reader *reader, const uint8_t *bytes, size_t length, raster *out) {
    if (setjmp(reader->escape))
        return false;
    jpeg_create_decompress(&reader->library);
    reader->library.progress = &reader->progress;
    jpeg_mem_src(&reader->library, bytes, length);
    jpeg_read_header(&reader->library, TRUE);
    limit_scans(reader, survey_markers(bytes, bytes + length, &out->orientation));
    return describe(&reader->library, out, reader->error) &&
           (out->header_only || read_pixels(&reader->library, out, reader->error));
}

bool decode_jpeg(const uint8_t *bytes, size_t length, raster *out, brisk_error *error) {
    jpeg_reader reader = {.progress.progress_monitor = on_progress, .error = error};
    reader.library.client_data = &reader;
    reader.library.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    bool ok = read_file(&reader, bytes, length, out);
    jpeg_destroy_decompress(&reader.library);
    return ok;
}
