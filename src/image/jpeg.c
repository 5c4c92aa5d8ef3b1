// JPEG, through libjpeg, which reports errors by a call that must not return.
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/decoder.h"

enum {
    // Encoders write about ten. Each costs a pass over the image, however few bytes it has.
    MAX_SCANS = 64,
    EXIF_MARKER = JPEG_APP0 + 1,
    INKS = 4,
};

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

static void on_progress(j_common_ptr library) {
    jpeg_reader *reader = library->client_data;
    if (reader->library.input_scan_number <= MAX_SCANS)
        return;
    error_field(reader->error, "", "the JPEG file has more than %d scans; save it again",
                MAX_SCANS);
    longjmp(reader->escape, 1);
}

// XMP uses the same marker, and may come first.
static int find_orientation(jpeg_saved_marker_ptr marker) {
    int orientation = 0;
    for (; marker && !orientation; marker = marker->next)
        orientation = exif_orientation(marker->data, marker->data_length);
    return orientation;
}

// Inks are stored inverted, as Adobe's programs write them, so 255 lets all light through.
static void inks_to_light(uint8_t *pixels, size_t count) {
    for (size_t i = 0; i < count; i++) {
        unsigned black = pixels[i * INKS + 3];
        for (int c = 0; c < IMAGE_CHANNELS; c++)
            pixels[i * IMAGE_CHANNELS + c] = (uint8_t)((pixels[i * INKS + c] * black + 127) / 255);
    }
}

static bool read_pixels(j_decompress_ptr library, raster *out, brisk_error *error) {
    int channels = library->num_components == INKS ? INKS : IMAGE_CHANNELS;
    if (!raster_allocate(out, library->image_width, library->image_height, channels, error))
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
    jpeg_save_markers(&reader->library, EXIF_MARKER, UINT16_MAX);
    jpeg_read_header(&reader->library, TRUE);
    out->orientation = find_orientation(reader->library.marker_list);
    return read_pixels(&reader->library, out, reader->error);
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
