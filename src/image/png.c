// PNG, through libpng, which reports errors by a call that must not return.
#include <png.h>

#include "image/decoder.h"

typedef struct png_reader {
    const uint8_t *next;
    size_t left;
    brisk_error *error;
} png_reader;

static void on_error(png_structp library, const char *cause) {
    png_reader *reader = png_get_error_ptr(library);
    error_field(reader->error, "", "the PNG file is damaged: %s", cause);
    png_longjmp(library, 1);
}

static void on_warning(png_structp library, const char *cause) {
    (void)library;
    (void)cause;
}

static void on_read(png_structp library, uint8_t *out, size_t length) {
    png_reader *reader = png_get_io_ptr(library);
    if (length > reader->left) {
        error_field(reader->error, "", "the PNG file is cut short");
        png_longjmp(library, 1);
    }
    memcpy(out, reader->next, length);
    reader->next += length;
    reader->left -= length;
}

// Text and colour profiles are of no use here, and can inflate without bound.
static void skip_needless_chunks(png_structp library) {
    png_set_keep_unknown_chunks(library, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(library, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
}

static bool read_pixels(png_structp library, png_infop info, raster *out, brisk_error *error) {
    out->has_alpha = (png_get_color_type(library, info) & PNG_COLOR_MASK_ALPHA) ||
                     png_get_valid(library, info, PNG_INFO_tRNS);
    int channels = IMAGE_CHANNELS + out->has_alpha;
    size_t width = png_get_image_width(library, info), height = png_get_image_height(library, info);
    if (!raster_allocate(out, width, height, channels, error))
        return false;
    png_set_expand(library);
    png_set_strip_16(library);
    png_set_gray_to_rgb(library);
    int passes = png_set_interlace_handling(library);
    png_read_update_info(library, info);
    if (png_get_rowbytes(library, info) != width * channels)
        png_error(library, "its transparency does not suit its colour type");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++)
            png_read_row(library, out->pixels + y * width * channels, NULL);
    return true;
}

static bool read_file(png_structp library, png_infop info, png_reader *reader, raster *out) {
    if (setjmp(png_jmpbuf(library)))
        return false;
    png_set_read_fn(library, reader, on_read);
    png_set_user_limits(library, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // ours have a clearer message
    skip_needless_chunks(library);
    png_read_info(library, info);
    if (!read_pixels(library, info, out, reader->error))
        return false;
    png_read_end(library, info); // EXIF may follow the pixels
    png_bytep exif = NULL;
    png_uint_32 exif_length = 0;
    if (png_get_eXIf_1(library, info, &exif_length, &exif))
        out->orientation = exif_orientation(exif, exif_length);
    return true;
}

bool decode_png(const uint8_t *bytes, size_t length, raster *out, brisk_error *error) {
    png_reader reader = {bytes, length, error};
    png_structp library =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning);
    png_infop info = png_create_info_struct(library);
    bool ok = info ? read_file(library, info, &reader, out) : error_no_memory(error);
    png_destroy_read_struct(&library, &info, NULL);
    return ok;
}
