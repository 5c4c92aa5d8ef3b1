// Where things go: pixels in the tower's inputs, and the tower's outputs in a prompt.
#include <stdio.h>

#include "models/vision.h"

static void cut_patch(const vision_config *config, const uint8_t *corner, float *out) {
    size_t line = (size_t)config->tiling.tile_size * IMAGE_CHANNELS;
    for (int c = 0; c < IMAGE_CHANNELS; c++) {
        float factor = 1 / (255 * config->deviation[c]);
        float offset = config->tiling.mean[c] / config->deviation[c];
        for (int y = 0; y < config->patch_size; y++)
            for (int x = 0; x < config->patch_size; x++)
                *out++ = (float)corner[y * line + x * IMAGE_CHANNELS + c] * factor - offset;
    }
}

void vision_cut_patches(const vision_model *eyes, const uint8_t *pixels, float *rows) {
    const vision_config *config = &eyes->config;
    size_t width = (size_t)tensor_columns(&eyes->patch_matrix), size = config->tiling.tile_size;
    size_t side = size / config->patch_size;
    int first = eyes->output_rows[0];
    memset(rows, 0, eyes->row_count * width * sizeof *rows);
    for (int row = first; row < eyes->row_count; row++) {
        size_t patch = (size_t)(eyes->positions[row] - first);
        size_t corner = (patch / side * size + patch % side) * config->patch_size;
        cut_patch(config, pixels + corner * IMAGE_CHANNELS, rows + row * width);
    }
}

// The rows or columns of a map that hold only padding, at each end.
static int padding_of(int map_across, int map_along, int image_across, int image_along) {
    int64_t filled = (int64_t)image_across * map_along / image_along;
    return filled < map_across ? (map_across - (int)filled) / 2 : 0;
}

static int32_t add_source(int32_t *sources, int32_t count, int32_t source) {
    if (sources)
        sources[count] = source;
    return count + 1;
}

int32_t vision_arrange(const vision_model *eyes, image_size size, const tiles *cut,
                       int32_t *sources) {
    int32_t count = 0, in_order = (eyes->config.unpads ? 1 : cut->count) * eyes->tile_tokens;
    while (count < in_order)
        count = add_source(sources, count, count);
    if (!eyes->config.unpads)
        return count;
    int side = eyes->config.tiling.tile_size / eyes->config.patch_size;
    int width = cut->columns * side, height = cut->rows * side;
    int top = padding_of(height, width, size.height, size.width);
    int left = padding_of(width, height, size.width, size.height);
    for (int y = top; y < height - top; y++) {
        for (int x = left; x < width - left; x++) {
            int tile = 1 + y / side * cut->columns + x / side;
            count = add_source(sources, count, (tile * side + y % side) * side + x % side);
        }
        if (eyes->newline)
            count = add_source(sources, count, VISION_NEWLINE);
    }
    return count;
}

static void write_text(const char *text, prompt *out) {
    prompt_append(out, text, strlen(text), PROMPT_TEMPLATE);
}

void vision_write_image(const vision_model *eyes, const tiles *cut, int32_t token_count,
                        prompt *out) {
    if (eyes->config.family == VISION_LLAVA) {
        prompt_append_image(out, (size_t)token_count);
        return;
    }
    for (int row = 1; row <= cut->rows; row++) {
        for (int column = 1; column <= cut->columns; column++) {
            char label[64];
            snprintf(label, sizeof label, VISION_TILE_TOKEN "<row_%d_col_%d>", row, column);
            write_text(label, out);
            prompt_append_image(out, (size_t)eyes->tile_tokens);
        }
        write_text(row < cut->rows ? "\n" : "\n\n", out);
    }
    write_text(VISION_TILE_TOKEN "<global-img>", out);
    prompt_append_image(out, (size_t)eyes->tile_tokens);
    write_text(VISION_TILE_TOKEN, out);
}
