// Turning a tile's pixels into the tower's batch.
//
// Attention does not mind the order of rows, so the patches that make one token are put together,
// and the tower only has to join them. A class row, if any, comes first.
#include "models/vision.h"

enum { NO_TOKEN = -2 };

// In patches.
typedef struct patch_place {
    image_size grid;
    int x;
    int y;
} patch_place;

int vision_input_width(const plan *reader) {
    return reader->buffer_widths[PLAN_INPUT_BUFFER] +
           (reader->more_inputs ? reader->buffer_widths[reader->more_inputs] : 0);
}

image_size vision_tile_tokens(const vision_model *eyes, const tiles *cut) {
    int step = eyes->config.patch_size * eyes->config.shuffle;
    return (image_size){cut->size.width / step, cut->size.height / step};
}

static void cut_patch(const vision_config *config, const image *tile, patch_place at, float *out) {
    size_t size = (size_t)config->patch_size, line = (size_t)tile->size.width * IMAGE_CHANNELS;
    const uint8_t *corner = tile->pixels + (at.y * line + at.x * IMAGE_CHANNELS) * size;
    for (int c = 0; c < IMAGE_CHANNELS; c++) {
        float factor = 1 / (255 * config->deviation[c]);
        float offset = config->tiling.mean[c] / config->deviation[c];
        for (size_t y = 0; y < size; y++)
            for (size_t x = 0; x < size; x++)
                *out++ = (float)corner[y * line + x * IMAGE_CHANNELS + c] * factor - offset;
    }
}

// The two entries of the table's side that a patch lies between. The ends of both are aligned.
typedef struct neighbours {
    int index[2];
    float weight[2];
} neighbours;

static neighbours neighbours_of(int patch, int patch_count, int table_side) {
    double place = (double)patch * (table_side - 1) / MAX(patch_count - 1, 1);
    int before = (int)place;
    float past = (float)(place - before);
    return (neighbours){{before, MIN(before + 1, table_side - 1)}, {1 - past, past}};
}

static void add_stretched_position(const vision_model *eyes, patch_place at, float *out) {
    int side = eyes->config.table_side, width = eyes->config.width;
    const float *table = (const float *)eyes->position_table->data;
    neighbours down = neighbours_of(at.y, at.grid.height, side);
    neighbours across = neighbours_of(at.x, at.grid.width, side);
    for (int y = 0; y < 2; y++) {
        for (int x = 0; x < 2; x++) {
            const float *entry = table + ((size_t)down.index[y] * side + across.index[x]) * width;
            float weight = down.weight[y] * across.weight[x];
            for (int i = 0; i < width; i++)
                out[i] += weight * entry[i];
        }
    }
}

static float *add_row(const vision_model *eyes, int32_t token, vision_tile *out) {
    size_t width = (size_t)vision_input_width(&eyes->tower);
    out->tokens[out->row_count] = token;
    out->geometry[out->row_count] = (row_geometry){0};
    return memset(out->inputs + out->row_count++ * width, 0, width * sizeof(float));
}

// A square tile's tokens pick its positions from the table.
static void add_patch(const vision_model *eyes, const image *tile, patch_place at,
                      vision_tile *out) {
    const vision_config *config = &eyes->config;
    if (config->family != VISION_QWEN) {
        int32_t position = (config->family == VISION_LLAVA) + at.y * at.grid.width + at.x;
        cut_patch(config, tile, at, add_row(eyes, position, out));
        return;
    }
    int32_t row = out->row_count;
    float *values = add_row(eyes, NO_TOKEN, out);
    add_stretched_position(eyes, at, values);
    cut_patch(config, tile, at, values + config->width);
    out->geometry[row] = (row_geometry){{at.y - row, at.x - row}};
}

void vision_read_tile(const vision_model *eyes, const tiles *cut, int index, vision_tile *out) {
    image tile = {cut->size, cut->pixels + index * tile_bytes(cut)};
    image_size tokens = vision_tile_tokens(eyes, cut);
    int shuffle = eyes->config.shuffle;
    image_size grid = {tokens.width * shuffle, tokens.height * shuffle};
    out->row_count = 0;
    out->output_count = tokens.width * tokens.height;
    if (eyes->config.family == VISION_LLAVA)
        add_row(eyes, 0, out);
    for (int token = 0; token < out->output_count; token++) {
        int left = token % tokens.width * shuffle, top = token / tokens.width * shuffle;
        out->output_rows[token] = out->row_count;
        for (int i = 0; i < shuffle * shuffle; i++)
            add_patch(eyes, &tile, (patch_place){grid, left + i % shuffle, top + i / shuffle}, out);
    }
}
