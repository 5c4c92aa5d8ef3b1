// Usage: image decode FILE...
//        image KIND FILTER TILE_SIZE EDGE WHOLE_ONLY GRIDS FILE...
// KIND and FILTER are numbers, and GRIDS is like 8x16,16x8, or the least and the most area. Each
// file gets a line of its sizes followed by its pixels, or a line that starts with "error".
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "image/tiling.h"

enum { RULE_WORDS = 6 };

static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

static tiling_rule read_rule(char **words) {
    tiling_rule rule = {number(words[0]), number(words[1]), number(words[2]),
                        number(words[3]), number(words[4]), {0.48145466F, 0.4578275F, 0.40821073F}};
    for (char *at = words[5]; *at && rule.grid_count < TILING_MAX_GRIDS; at += *at == ',') {
        image_size *grid = &rule.grids[rule.grid_count++];
        grid->width = (int)strtol(at, &at, 10);
        grid->height = (int)strtol(at + 1, &at, 10);
    }
    rule.least_area = rule.grids[0].width;
    rule.most_area = rule.grids[0].height;
    return rule;
}

static bool write_image(const image *picture) {
    printf("%d %d\n", picture->size.width, picture->size.height);
    return fwrite(picture->pixels, (size_t)picture->size.width * IMAGE_CHANNELS,
                  picture->size.height, stdout);
}

static bool write_tiles(const tiling_rule *rule, const image *picture, brisk_error *error) {
    tiles cut;
    if (!tiles_cut(rule, picture, &cut, error))
        return false;
    printf("%d %d %d %d\n", cut.size.width, cut.count * cut.size.height, cut.columns, cut.rows);
    fwrite(cut.pixels, tile_bytes(&cut), cut.count, stdout);
    free(cut.pixels);
    return true;
}

int main(int argc, char **argv) {
    bool tiled = argc > 1 && strcmp(argv[1], "decode") != 0;
    if (tiled && argc <= RULE_WORDS)
        return 2;
    tiling_rule rule = tiled ? read_rule(argv + 1) : (tiling_rule){0};
    for (int i = 1 + (tiled ? RULE_WORDS : 1); i < argc; i++) {
        brisk_error error = {0};
        image picture = {0};
        size_t length = 0;
        char *bytes = file_read(argv[i], &length, &error);
        if (!bytes || !image_decode(bytes, length, &picture, &error) ||
            !(tiled ? write_tiles(&rule, &picture, &error) : write_image(&picture)))
            printf("error %d %s\n", error.status, error.message);
        free(picture.pixels);
        free(bytes);
    }
    return 0;
}
