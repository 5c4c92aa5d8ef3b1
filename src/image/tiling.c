// Sizes are worked out in doubles, in transformers' order, so that they round the same way.
#include "image/tiling.h"

#include <math.h>
#include <stdlib.h>

#include "image/resample.h"

enum {
    MAX_EDGE = 4096, // of a tile or a scaled image; SmolVLM's processor stops there too
    MAX_GRID_SIDE = 16384,
};

static image_size square(int side) {
    return (image_size){side, side};
}

static bool same_size(image_size a, image_size b) {
    return a.width == b.width && a.height == b.height;
}

static int64_t area_of(image_size size) {
    return (int64_t)size.width * size.height;
}

static bool allocate_black(image *out, image_size size, brisk_error *error) {
    *out = (image){size, calloc(area_of(size), IMAGE_CHANNELS)};
    if (!out->pixels)
        error_no_memory(error);
    return out->pixels != NULL;
}

static image tile_at(const tiles *all, int index) {
    return (image){all->size, all->pixels + index * tile_bytes(all)};
}

static image_size grid_size(const tiles *all) {
    return (image_size){all->columns * all->size.width, all->rows * all->size.height};
}

static void copy_tiles(const tiling_rule *rule, const image *grid, int first, tiles *out) {
    size_t side = rule->tile_size, row_bytes = side * IMAGE_CHANNELS;
    for (int i = 0; i < out->columns * out->rows; i++) {
        uint8_t *tile = tile_at(out, first + i).pixels;
        size_t top = i / out->columns * side, column = i % out->columns;
        for (size_t y = 0; y < side; y++)
            memcpy(tile + y * row_bytes,
                   grid->pixels + ((top + y) * out->columns + column) * row_bytes, row_bytes);
    }
}

static bool stretch(const tiling_rule *rule, const image *source, image target,
                    brisk_error *error) {
    resampling how = {rule->filter, source->size, .scaled = target.size};
    return resample(source, &how, &target, error);
}

// ---- One tile from the middle ----

static image_size with_short_side(image_size size, int edge) {
    if (size.width <= size.height)
        return (image_size){edge, (int)((double)edge * size.height / size.width)};
    return (image_size){(int)((double)edge * size.width / size.height), edge};
}

static bool cut_middle(const tiling_rule *rule, const image *source, tiles *out,
                       brisk_error *error) {
    resampling how = {rule->filter, source->size};
    if (rule->kind == TILING_PAD) {
        how.canvas = square(MAX(source->size.width, source->size.height));
        for (int c = 0; c < IMAGE_CHANNELS; c++)
            how.margin[c] = (uint8_t)fmin(fmax(rule->mean[c] * 255.0, 0), 255);
    }
    how.scaled = with_short_side(how.canvas, rule->edge);
    how.left = (int)ceil((rule->tile_size - how.scaled.width) / 2.0);
    how.top = (int)ceil((rule->tile_size - how.scaled.height) / 2.0);
    image tile = tile_at(out, 0);
    return resample(source, &how, &tile, error);
}

// ---- The best of a list of grids ----

static int64_t pixels_kept(image_size size, image_size grid) {
    double scale = fmin((double)grid.width / size.width, (double)grid.height / size.height);
    image_size fitted = {(int)(size.width * scale), (int)(size.height * scale)};
    return MIN(area_of(fitted), area_of(size));
}

static image_size best_grid(const tiling_rule *rule, image_size size) {
    image_size best = rule->grids[0];
    for (int i = 1; i < rule->grid_count; i++) {
        int64_t gain = pixels_kept(size, rule->grids[i]) - pixels_kept(size, best);
        if (gain > 0 || (gain == 0 && area_of(rule->grids[i]) < area_of(best)))
            best = rule->grids[i];
    }
    return best;
}

static image_size fit_into(image_size size, image_size grid) {
    double across = (double)grid.width / size.width, down = (double)grid.height / size.height;
    if (across < down)
        return (image_size){grid.width, (int)fmin(ceil(size.height * across), grid.height)};
    return (image_size){(int)fmin(ceil(size.width * down), grid.width), grid.height};
}

static bool cut_grid(const tiling_rule *rule, const image *source, tiles *out, brisk_error *error) {
    image_size size = grid_size(out);
    resampling how = {rule->filter, source->size, .scaled = fit_into(source->size, size)};
    how.left = (size.width - how.scaled.width) / 2;
    how.top = (size.height - how.scaled.height) / 2;
    image grid;
    bool ok = allocate_black(&grid, size, error) && stretch(rule, source, tile_at(out, 0), error) &&
              resample(source, &how, &grid, error);
    if (ok)
        copy_tiles(rule, &grid, 1, out);
    free(grid.pixels);
    return ok;
}

// ---- As many tiles as the image's shape needs ----

// The short side keeps the proportion, and is then rounded up to a multiple of `step`.
static image_size with_long_side(image_size size, int edge, int step) {
    double aspect = (double)size.width / size.height;
    if (size.width >= size.height)
        return (image_size){edge, ROUND_UP((int)(edge / aspect), step)};
    return (image_size){ROUND_UP((int)(edge * aspect), step), edge};
}

static image_size at_least(image_size size, int side) {
    return (image_size){MAX(size.width, side), MAX(size.height, side)};
}

static image_size scaled_to_edge(const tiling_rule *rule, image_size size) {
    return at_least(with_long_side(size, rule->edge, 2), 1);
}

static image_size in_whole_tiles(const tiling_rule *rule, image_size scaled) {
    int side = rule->tile_size, edge = ROUND_UP(MAX(scaled.width, scaled.height), side);
    return at_least(with_long_side(scaled, edge, side), side);
}

// Nothing, if the whole image is the only tile.
static image_size split_grid(const tiling_rule *rule, image_size size) {
    image_size grid = in_whole_tiles(rule, scaled_to_edge(rule, size));
    return rule->whole_only || same_size(grid, square(rule->tile_size)) ? square(0) : grid;
}

// Replaces the image, which the caller frees either way.
static bool stretch_to_whole_tiles(const tiling_rule *rule, image *scaled, brisk_error *error) {
    image_size size = in_whole_tiles(rule, scaled->size);
    if (same_size(size, scaled->size))
        return true;
    image before = *scaled;
    bool ok = allocate_black(scaled, size, error) && stretch(rule, &before, *scaled, error);
    free(before.pixels);
    return ok;
}

static bool cut_split(const tiling_rule *rule, const image *source, tiles *out,
                      brisk_error *error) {
    image scaled;
    bool ok = allocate_black(&scaled, scaled_to_edge(rule, source->size), error) &&
              stretch(rule, source, scaled, error) &&
              (rule->whole_only || stretch_to_whole_tiles(rule, &scaled, error)) &&
              stretch(rule, &scaled, tile_at(out, out->count - 1), error);
    if (ok)
        copy_tiles(rule, &scaled, 0, out);
    free(scaled.pixels);
    return ok;
}

// ---- One tile of the whole image ----

// In steps of tile_size. An image that is too small is rounded up, and one too large down.
static image_size steps_within_area(const tiling_rule *rule, image_size size) {
    double step = rule->tile_size, area = (double)area_of(size);
    image_size steps = {(int)rint(size.width / step), (int)rint(size.height / step)};
    double rounded = (double)area_of(steps) * step * step;
    if (rounded > rule->most_area) {
        double shrink = sqrt(area / rule->most_area);
        return at_least(
            (image_size){(int)(size.width / shrink / step), (int)(size.height / shrink / step)}, 1);
    }
    if (rounded >= rule->least_area)
        return steps;
    double grow = sqrt(rule->least_area / area);
    return (image_size){(int)ceil(size.width * grow / step), (int)ceil(size.height * grow / step)};
}

// Rounding a thin image's short side up can pass the limit, which the tower has no room for.
static image_size size_within_area(const tiling_rule *rule, image_size size) {
    int step = rule->tile_size, most = rule->most_area / (step * step);
    image_size steps = steps_within_area(rule, size);
    int *longer = steps.width > steps.height ? &steps.width : &steps.height;
    int *shorter = steps.width > steps.height ? &steps.height : &steps.width;
    *shorter = MIN(*shorter, most);
    *longer = MIN(*longer, most / *shorter);
    return (image_size){steps.width * step, steps.height * step};
}

static bool cut_whole(const tiling_rule *rule, const image *source, tiles *out,
                      brisk_error *error) {
    return stretch(rule, source, tile_at(out, 0), error);
}

// ---- Choosing ----

static bool is_grid_side(const tiling_rule *rule, int length) {
    return length > 0 && length <= MAX_GRID_SIDE && length % rule->tile_size == 0;
}

// The rule comes from a model's file.
static bool is_usable(const tiling_rule *rule) {
    if (rule->tile_size < 1 || rule->tile_size > MAX_EDGE || rule->filter < FILTER_LANCZOS ||
        rule->filter > FILTER_BICUBIC)
        return false;
    if (rule->kind == TILING_SQUARE)
        return true;
    if (rule->kind == TILING_AREA)
        return rule->least_area >= 1 && rule->most_area >= rule->tile_size * rule->tile_size &&
               rule->least_area <= rule->most_area && rule->most_area <= IMAGE_MAX_PIXELS;
    if (rule->kind != TILING_GRID)
        return rule->edge >= 1 && rule->edge <= MAX_EDGE;
    bool usable = rule->grid_count >= 1 && rule->grid_count <= TILING_MAX_GRIDS;
    for (int i = 0; usable && i < rule->grid_count; i++)
        usable =
            is_grid_side(rule, rule->grids[i].width) && is_grid_side(rule, rule->grids[i].height);
    return usable;
}

bool tiles_measure(const tiling_rule *rule, image_size size, tiles *out, brisk_error *error) {
    *out = (tiles){0};
    if (!is_usable(rule))
        return error_set(error, BRISK_BAD_MODEL,
                         "the model's image sizes or resampling filter are not supported");
    image_size grid = rule->kind == TILING_GRID    ? best_grid(rule, size)
                      : rule->kind == TILING_SPLIT ? split_grid(rule, size)
                                                   : square(0);
    out->columns = grid.width / rule->tile_size;
    out->rows = grid.height / rule->tile_size;
    out->count = out->columns * out->rows + 1;
    out->size = rule->kind == TILING_AREA ? size_within_area(rule, size) : square(rule->tile_size);
    return true;
}

// Every row of a thin image that is padded becomes as wide as the tile.
int64_t tiles_source_pixels(const tiling_rule *rule, image_size size) {
    int width = rule->kind == TILING_PAD ? MAX(size.width, rule->tile_size) : size.width;
    return (int64_t)width * size.height;
}

// At most two scaled images, and one that is scaled along one axis only.
size_t tiles_working_bytes(const tiling_rule *rule, image_size size, const tiles *shape) {
    int64_t scaled = MAX(shape->count * area_of(shape->size), area_of(square(rule->edge)));
    return (size_t)(3 * scaled + tiles_source_pixels(rule, size)) * IMAGE_CHANNELS +
           (size_t)MAX(size.width, size.height) * RESAMPLE_LINE_BYTES;
}

bool tiles_cut(const tiling_rule *rule, const image *source, tiles *out, brisk_error *error) {
    static bool (*const CUTTERS[])(const tiling_rule *, const image *, tiles *, brisk_error *) = {
        [TILING_CROP] = cut_middle, [TILING_PAD] = cut_middle,   [TILING_GRID] = cut_grid,
        [TILING_SPLIT] = cut_split, [TILING_SQUARE] = cut_whole, [TILING_AREA] = cut_whole,
    };
    if (!tiles_measure(rule, source->size, out, error))
        return false;
    out->pixels = calloc(out->count, tile_bytes(out));
    bool ok = out->pixels ? CUTTERS[rule->kind](rule, source, out, error) : error_no_memory(error);
    if (!ok) {
        free(out->pixels);
        *out = (tiles){0};
    }
    return ok;
}
