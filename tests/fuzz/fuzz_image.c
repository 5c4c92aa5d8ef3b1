// An image's file, after a few bytes that choose how it is cut into tiles.
#include <stdlib.h>

#include "fuzz.h"
#include "image/tiling.h"

enum { MOST_PIXELS = 1 << 17 }; // a larger image is only measured

typedef struct choices {
    uint8_t kind, filter, tile_size, edge, whole_only, grids[3];
} choices;

static tiling_rule rule_of(choices chosen) {
    int side = 1 + chosen.tile_size % 24;
    tiling_rule rule = {
        .kind = chosen.kind % (TILING_AREA + 1),
        .filter = FILTER_LANCZOS + chosen.filter % 3,
        .tile_size = side,
        .edge = side + chosen.edge % (3 * side + 1),
        .whole_only = chosen.whole_only % 2,
        .mean = {0, 0.5F, 1},
        .grid_count = COUNT_OF(chosen.grids),
        .least_area = chosen.grids[0] * side,
        .most_area = chosen.grids[1] * side * side / 8,
    };
    for (int i = 0; i < rule.grid_count; i++)
        rule.grids[i] =
            (image_size){side * (1 + chosen.grids[i] % 4), side * (1 + chosen.grids[i] / 4 % 4)};
    return rule;
}

static uint32_t crc_of(const uint8_t *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1) * 0xEDB88320;
    }
    return ~crc;
}

// So that a PNG file's changed chunks are read.
static void mend_checksums(uint8_t *file, size_t size) {
    enum { SIGNATURE = 8, WORD = 4 };
    for (size_t at = SIGNATURE; at + 3 * WORD <= size && memcmp(file, "\x89PNG", WORD) == 0;) {
        uint32_t word;
        memcpy(&word, file + at, WORD);
        size_t covered = WORD + (size_t)__builtin_bswap32(word);
        if (covered > size - at - 2 * WORD)
            return;
        word = __builtin_bswap32(crc_of(file + at + WORD, covered));
        memcpy(file + at + WORD + covered, &word, WORD);
        at += covered + 2 * WORD;
    }
}

static bool is_one_grey(const uint8_t *levels, size_t count) {
    return memcmp(levels, levels + 1, count - 1) == 0;
}

static void cut_tiles(const tiling_rule *rule, const image *decoded) {
    brisk_error error = {0};
    tiles shape, cut;
    bool usable = tiles_measure(rule, decoded->size, &shape, NULL);
    FUZZ_REQUIRE(fuzz_explained(tiles_cut(rule, decoded, &cut, &error), &error) == usable);
    if (!usable)
        return;
    image_size each = cut.size;
    FUZZ_REQUIRE(cut.count == shape.count && tile_bytes(&cut) == tile_bytes(&shape));
    FUZZ_REQUIRE(MIN(each.width, each.height) >= rule->tile_size);
    FUZZ_REQUIRE(each.width % rule->tile_size == 0 && each.height % rule->tile_size == 0);
    FUZZ_REQUIRE(rule->kind != TILING_AREA || each.width * each.height <= rule->most_area);
    // With no margin to show, scaling keeps a flat image flat.
    size_t count = (size_t)decoded->size.width * decoded->size.height * IMAGE_CHANNELS;
    if (rule->kind != TILING_PAD && rule->kind != TILING_GRID &&
        is_one_grey(decoded->pixels, count))
        FUZZ_REQUIRE(is_one_grey(cut.pixels, cut.count * tile_bytes(&cut)));
    free(cut.pixels);
}

static void read_file(const uint8_t *file, size_t size, const tiling_rule *rule) {
    brisk_error error = {0};
    image_header header;
    image decoded;
    if (!fuzz_explained(image_measure(file, size, &header, &error), &error)) {
        FUZZ_REQUIRE(error.status == BRISK_INVALID_ARGUMENT);
        FUZZ_REQUIRE(!image_decode(file, size, &decoded, NULL));
        return;
    }
    int64_t pixels = (int64_t)header.size.width * header.size.height;
    FUZZ_REQUIRE(image_media_type(file, size, NULL) && pixels >= 1 && pixels <= IMAGE_MAX_PIXELS);
    if (pixels > MOST_PIXELS || !fuzz_explained(image_decode(file, size, &decoded, &error), &error))
        return;
    FUZZ_REQUIRE(memcmp(&decoded.size, &header.size, sizeof header.size) == 0);
    cut_tiles(rule, &decoded);
    free(decoded.pixels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    choices chosen;
    if (size < sizeof chosen)
        return 0;
    memcpy(&chosen, data, sizeof chosen);
    size -= sizeof chosen;
    uint8_t *file = malloc(MAX(size, 1));
    FUZZ_REQUIRE(file);
    mend_checksums(memcpy(file, data + sizeof chosen, size), size);
    tiling_rule rule = rule_of(chosen);
    read_file(file, size, &rule);
    free(file);
    return 0;
}
