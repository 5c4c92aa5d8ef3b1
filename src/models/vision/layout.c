// Where the tower's outputs go in a prompt.
#include <stdio.h>

#include "models/vision/parts.h"
#include "text/chat_messages.h"

#define TILE_TOKEN "<fake_token_around_image>"
#define GEMMA_START "<start_of_image>"
#define QWEN_START "<|vision_start|>"
#define QWEN_END "<|vision_end|>"

static const struct image_marks {
    const char *telling_token;
    const char *placeholder;
    const char *before; // the whole image's tokens
    const char *after;
} MARKS[] = {
    [VISION_LLAVA] = {NULL, CHAT_IMAGE_PLACEHOLDER, "", ""},
    [VISION_SMOLVLM] = {TILE_TOKEN, CHAT_IMAGE_PLACEHOLDER, TILE_TOKEN "<global-img>", TILE_TOKEN},
    [VISION_GEMMA] = {GEMMA_START, GEMMA_START, "\n\n" GEMMA_START, "<end_of_image>\n\n"},
    [VISION_QWEN] = {QWEN_START, QWEN_START "<|image_pad|>" QWEN_END, QWEN_START, QWEN_END},
};

const char *vision_telling_token(vision_family family) {
    return MARKS[family].telling_token;
}

const char *vision_placeholder(const vision_model *eyes) {
    return MARKS[eyes->config.family].placeholder;
}

// ---- Rows ----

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
    image_size each = vision_tile_tokens(eyes, cut);
    int32_t count = 0, in_order = (eyes->config.unpads ? 1 : cut->count) * each.width * each.height;
    while (count < in_order)
        count = add_source(sources, count, count);
    if (!eyes->config.unpads)
        return count;
    int side = each.width;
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

// ---- Text ----

static void write_text(const char *text, prompt *out) {
    prompt_append(out, text, strlen(text), PROMPT_TEMPLATE);
}

static void write_labelled_tiles(const tiles *cut, int32_t tile_tokens, prompt *out) {
    for (int row = 1; row <= cut->rows; row++) {
        for (int column = 1; column <= cut->columns; column++) {
            char label[64];
            snprintf(label, sizeof label, TILE_TOKEN "<row_%d_col_%d>", row, column);
            write_text(label, out);
            prompt_append_image(out, (size_t)tile_tokens);
        }
        write_text(row < cut->rows ? "\n" : "\n\n", out);
    }
}

void vision_write_image(const vision_model *eyes, const tiles *cut, int32_t token_count,
                        prompt *out) {
    const struct image_marks *marks = &MARKS[eyes->config.family];
    if (eyes->config.family == VISION_SMOLVLM) {
        token_count /= cut->count;
        write_labelled_tiles(cut, token_count, out);
    }
    write_text(marks->before, out);
    prompt_append_image(out, (size_t)token_count);
    write_text(marks->after, out);
}

// ---- Geometry ----

bool vision_has_geometry(const vision_model *eyes) {
    return eyes->config.family == VISION_GEMMA || eyes->config.family == VISION_QWEN;
}

// Gemma's tokens see the whole of their image. Qwen's lie at one time, in their row and column, and
// the text goes on from the longer side.
row_geometry vision_token_geometry(const vision_model *eyes, const tiles *cut, int32_t index) {
    image_size grid = vision_tile_tokens(eyes, cut);
    int32_t count = grid.width * grid.height;
    if (eyes->config.family == VISION_GEMMA)
        return (row_geometry){.sees_ahead = MAX(count - 1 - index, 0)};
    if (index < count)
        return (row_geometry){{-index, index / grid.width - index, index % grid.width - index}};
    int32_t shift = MAX(grid.width, grid.height) - count;
    return (row_geometry){{shift, shift, shift}};
}
