// PNG, through libpng, which reports errors by a call that must not return.
#include <png.h>
#include <stdlib.h>

#include "image/decoder.h"

enum { SIGNATURE_BYTES = 8, CHUNK_HEADER_BYTES = 8, CHECKSUM_BYTES = 4 };

// The library inflates whatever follows the last row, and each byte may become a thousand.
enum { MAX_SURPLUS_BYTES = 1024, READ_BYTES = 2048 };

typedef struct png_reader {
    const uint8_t *next;
    size_t left;
    png_infop info;
    size_t surplus;
    bool out_of_memory;
    brisk_error *error;
} png_reader;

static void on_error(png_structp library, const char *cause) {
    png_reader *reader = png_get_error_ptr(library);
    if (reader->out_of_memory)
        error_no_memory(reader->error);
    else
        error_field(reader->error, "", "the PNG file is damaged: %s", cause);
    png_longjmp(library, 1);
}

static void on_warning(png_structp library, const char *cause) {
    (void)library;
    (void)cause;
}

static void *allocate(png_structp library, png_alloc_size_t size) {
    png_reader *reader = png_get_mem_ptr(library);
    void *memory = malloc(size);
    reader->out_of_memory |= !memory;
    return memory;
}

static bool reads_past_last_row(png_structp library, png_infop info) {
    enum { IDAT = 'I' << 24 | 'D' << 16 | 'A' << 8 | 'T' };
    return png_get_io_chunk_type(library) == IDAT &&
           (png_get_io_state(library) & PNG_IO_CHUNK_DATA) &&
           (png_get_current_row_number(library) >= png_get_image_height(library, info) ||
            png_get_current_pass_number(library) >= PNG_INTERLACE_ADAM7_PASSES);
}

static void on_read(png_structp library, uint8_t *out, size_t length) {
    png_reader *reader = png_get_io_ptr(library);
    if (length > reader->left) {
        error_field(reader->error, "", "the PNG file is cut short");
        png_longjmp(library, 1);
    }
    if (reads_past_last_row(library, reader->info) &&
        (reader->surplus += length) > MAX_SURPLUS_BYTES)
        png_error(library, "it has more data than its pixels need");
    memcpy(out, reader->next, length);
    reader->next += length;
    reader->left -= length;
}

// EXIF may follow the pixels, where the library would find it only by decoding them.
static int find_orientation(const uint8_t *bytes, size_t length) {
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_HEADER_BYTES <= length;) {
        const uint8_t *name = bytes + at + 4;
        size_t size = png_get_uint_32(bytes + at);
        at += CHUNK_HEADER_BYTES;
        if (memcmp(name, "eXIf", 4) == 0)
            return exif_orientation(bytes + at, MIN(size, length - at));
        at += memcmp(name, "IEND", 4) == 0 ? length : size + CHECKSUM_BYTES;
    }
    return 0;
}

static bool read_pixels(png_structp library, png_infop info, raster *out, brisk_error *error) {
    if (!raster_allocate(out, error))
        return false;
    png_set_expand(library);
    png_set_strip_16(library);
    png_set_gray_to_rgb(library);
    int passes = png_set_interlace_handling(library);
    png_read_update_info(library, info);
    size_t stride = (size_t)out->size.width * out->channels;
    if (png_get_rowbytes(library, info) != stride)
        png_error(library, "its transparency does not suit its colour type");
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < out->size.height; y++)
            png_read_row(library, out->pixels + y * stride, NULL);
    png_read_end(library, NULL);
    return true;
}

static bool read_file(png_structp library, png_reader *reader, raster *out) {
    if (setjmp(png_jmpbuf(library)))
        return false;
    png_infop info = reader->info;
    png_set_read_fn(library, reader, on_read);
    png_set_compression_buffer_size(library, READ_BYTES);
    png_set_user_limits(library, PNG_UINT_31_MAX, PNG_UINT_31_MAX); // ours have a clearer message
    // Text and colour profiles are of no use here, and can inflate without bound.
    png_set_keep_unknown_chunks(library, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(library, info);
    out->has_alpha = (png_get_color_type(library, info) & PNG_COLOR_MASK_ALPHA) ||
                     png_get_valid(library, info, PNG_INFO_tRNS);
    return raster_set_size(out, png_get_image_width(library, info),
                           png_get_image_height(library, info), IMAGE_CHANNELS + out->has_alpha,
                           reader->error) &&
           (out->header_only || read_pixels(library, info, out, reader->error));
}

bool decode_png(const uint8_t *bytes, size_t length, raster *out, brisk_error *error) {
    png_reader reader = {bytes, length, .error = error};
    png_structp library = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error,
                                                   on_warning, &reader, allocate, NULL);
    reader.info = png_create_info_struct(library);
    out->orientation = find_orientation(bytes, length);
    bool ok = reader.info ? read_file(library, &reader, out) : error_no_memory(error);
    png_destroy_read_struct(&library, &reader.info, NULL);
    return ok;
}
