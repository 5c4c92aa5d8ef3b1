// One axis at a time, in fixed point, with a rounding to bytes after each. Both passes blend whole
// lines of bytes, which vectorises: the pass along the rows first turns a band of them into lines.
#include "image/resample.h"

#include <math.h>
#include <stdlib.h>

enum {
    WEIGHT_BITS = 22, // leaves a 32-bit sum room for a byte, a sign and the filter's overshoot
    LOW_BITS = 11,
    BAND = 16, // pixels blended at once
    LANES = BAND * IMAGE_CHANNELS,
};

// In halves, since every CPU has a fast vector multiply for 16 bits but not for 32.
typedef struct weight {
    int16_t high, low;
} weight;

// What one output position is made of.
typedef struct blend {
    int first, count; // source positions
    int32_t margin_weight;
    const weight *weights;
} blend;

typedef struct axis {
    int source, canvas, scaled; // lengths
    int start, count;           // the scaled positions that are wanted
    int first, end;             // the source positions that those read
    blend *blends;
    weight *weights;
} axis;

// Pixels whose first is at (left, top) of the image that they belong to.
typedef struct view {
    uint8_t *pixels;
    size_t stride;
    int left, top, width, height;
} view;

static double sinc(double x) {
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static int filter_radius(image_filter filter) {
    return filter == FILTER_LANCZOS ? 3 : filter == FILTER_BICUBIC ? 2 : 1;
}

static double filter_at(image_filter filter, double distance) {
    double x = fabs(distance);
    if (x >= filter_radius(filter))
        return 0;
    if (filter == FILTER_LANCZOS)
        return sinc(x) * sinc(x / 3);
    if (filter == FILTER_BICUBIC) // Keys' cubic, with a = -1/2
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
    return 1 - x;
}

// How much the filter is widened, so that shrinking skips no pixel.
static double spread_of(const axis *along) {
    return fmax((double)along->canvas / along->scaled, 1);
}

static bool is_zero(weight share) {
    return share.high == 0 && share.low == 0;
}

// Along an axis whose length does not change, this leaves a single weight.
static blend without_zero_ends(blend mix) {
    while (mix.count > 1 && is_zero(mix.weights[mix.count - 1]))
        mix.count--;
    for (; mix.count > 1 && is_zero(mix.weights[0]); mix.count--) {
        mix.first++;
        mix.weights++;
    }
    return mix;
}

static blend blend_at(const axis *along, image_filter filter, int position, double *shares,
                      weight *weights) {
    double centre = (position + 0.5) * ((double)along->canvas / along->scaled);
    double spread = spread_of(along), reach = filter_radius(filter) * spread, total = 0;
    int begin = MAX((int)(centre - reach + 0.5), 0);
    int end = MIN((int)(centre + reach + 0.5), along->canvas);
    for (int i = begin; i < end; i++)
        total += shares[i - begin] = filter_at(filter, (i - centre + 0.5) * (1 / spread));
    int inset = (along->canvas - along->source) / 2;
    blend made = {.first = MIN(MAX(begin - inset, 0), along->source - 1), .weights = weights};
    for (int i = begin; i < end; i++) {
        int32_t fixed = (int32_t)lround(shares[i - begin] / total * (1 << WEIGHT_BITS));
        if (i < inset || i >= inset + along->source)
            made.margin_weight += fixed;
        else
            weights[made.count++] = (weight){fixed / (1 << LOW_BITS), fixed % (1 << LOW_BITS)};
    }
    return without_zero_ends(made);
}

static bool axis_weigh(axis *along, image_filter filter) {
    size_t most = 2 * (size_t)ceil(filter_radius(filter) * spread_of(along)) + 1;
    double *shares = calloc(most, sizeof *shares);
    along->blends = calloc(along->count, sizeof *along->blends);
    along->weights = calloc(along->count * most, sizeof *along->weights);
    bool ok = shares && along->blends && along->weights;
    along->first = along->source;
    for (int i = 0; ok && i < along->count; i++) {
        blend made = blend_at(along, filter, along->start + i, shares, along->weights + i * most);
        along->blends[i] = made;
        along->first = MIN(along->first, made.first);
        along->end = MAX(along->end, made.first + made.count);
    }
    free(shares);
    return ok;
}

static axis axis_of(int source, int canvas, int scaled, int offset, int target) {
    int start = MAX(-offset, 0);
    return (axis){source, canvas, scaled, start, MIN(scaled, target - offset) - start};
}

static void axis_free(axis *along) {
    free(along->blends);
    free(along->weights);
}

// `margin` is the canvas's colour, repeated.
ALWAYS_INLINE void blend_lanes(const blend *mix, const uint8_t *lines, size_t stride, int lanes,
                               const uint8_t *margin, uint8_t *restrict out) {
    int32_t high[LANES] = {0}, low[LANES] = {0};
    for (int tap = 0; tap < mix->count; tap++, lines += stride) {
        weight share = mix->weights[tap];
        for (int i = 0; i < lanes; i++) {
            high[i] += share.high * lines[i];
            low[i] += share.low * lines[i];
        }
    }
    for (int i = 0; mix->margin_weight && i < lanes; i++)
        low[i] += mix->margin_weight * margin[i];
    for (int i = 0; i < lanes; i++) {
        int32_t sum = high[i] * (1 << LOW_BITS) + low[i] + (1 << (WEIGHT_BITS - 1));
        int16_t level = (int16_t)(sum >> WEIGHT_BITS);
        out[i] = (uint8_t)MIN(MAX(level, 0), 255);
    }
}

static uint8_t *pixel_at(const view *part, int x, int y) {
    return part->pixels + (y - part->top) * part->stride + (x - part->left) * IMAGE_CHANNELS;
}

static void scale_columns(const axis *down, const uint8_t *margin, const view *from,
                          const view *to) {
    int bytes = to->width * IMAGE_CHANNELS;
    for (int y = 0; y < down->count; y++) {
        const blend *mix = &down->blends[y];
        const uint8_t *lines = pixel_at(from, to->left, mix->first);
        uint8_t *out = to->pixels + y * to->stride;
        int at = 0;
        for (; at + LANES <= bytes; at += LANES)
            blend_lanes(mix, lines + at, from->stride, LANES, margin, out + at);
        blend_lanes(mix, lines + at, from->stride, bytes - at, margin, out + at);
    }
}

// `lines` has room for a line for each column that is read.
static void scale_band(const axis *across, const uint8_t *margin, const view *from, const view *to,
                       int top, uint8_t *restrict lines) {
    int rows = MIN(BAND, to->top + to->height - top), columns = across->end - across->first;
    const uint8_t *source = pixel_at(from, across->first, top);
    uint8_t *target = pixel_at(to, to->left, top);
    size_t source_stride = from->stride, target_stride = to->stride;
    for (int x = 0; x < columns; x++, source += IMAGE_CHANNELS)
        for (int y = 0; y < rows; y++)
            memcpy(lines + x * LANES + y * IMAGE_CHANNELS, source + y * source_stride,
                   IMAGE_CHANNELS);
    for (int x = 0; x < across->count; x++, target += IMAGE_CHANNELS) {
        const blend *mix = &across->blends[x];
        uint8_t column[LANES];
        blend_lanes(mix, lines + (mix->first - across->first) * LANES, LANES, LANES, margin,
                    column);
        for (int y = 0; y < rows; y++)
            memcpy(target + y * target_stride, column + y * IMAGE_CHANNELS, IMAGE_CHANNELS);
    }
}

// The order shows in the rounding. This is Pillow's since version 13; before, rows always led.
static bool goes_first(const axis *down, const axis *across) {
    return down->canvas - down->scaled > MAX(2 * (across->canvas - across->scaled), 0);
}

static bool scale_both(const axis *across, const axis *down, const resampling *how,
                       const view *from, const view *to) {
    uint8_t margin[LANES];
    for (int i = 0; i < LANES; i++)
        margin[i] = how->margin[i % IMAGE_CHANNELS];
    bool columns_first = goes_first(down, across);
    int columns = MAX(across->end - across->first, 1), rows = MAX(down->end - down->first, 1);
    view half = columns_first ? (view){NULL, 0, across->first, to->top, columns, to->height}
                              : (view){NULL, 0, to->left, down->first, to->width, rows};
    half.stride = (size_t)half.width * IMAGE_CHANNELS;
    half.pixels = malloc(half.stride * half.height);
    uint8_t *lines = calloc(columns, LANES);
    bool ok = half.pixels && lines;
    if (ok && columns_first)
        scale_columns(down, margin, from, &half);
    const view *wide = columns_first ? &half : from, *narrow = columns_first ? to : &half;
    for (int top = narrow->top; ok && top < narrow->top + narrow->height; top += BAND)
        scale_band(across, margin, wide, narrow, top, lines);
    if (ok && !columns_first)
        scale_columns(down, margin, &half, to);
    free(lines);
    free(half.pixels);
    return ok;
}

static view view_of(const image *whole) {
    image_size size = whole->size;
    return (view){whole->pixels, (size_t)size.width * IMAGE_CHANNELS, 0, 0, size.width,
                  size.height};
}

bool resample(const image *source, const resampling *how, image *target, brisk_error *error) {
    view from = view_of(source), all = view_of(target);
    axis across = axis_of(from.width, how->canvas.width, how->scaled.width, how->left, all.width);
    axis down = axis_of(from.height, how->canvas.height, how->scaled.height, how->top, all.height);
    uint8_t *corner = pixel_at(&all, MAX(how->left, 0), MAX(how->top, 0));
    view to = {corner, all.stride, across.start, down.start, across.count, down.count};
    bool ok = axis_weigh(&across, how->filter) && axis_weigh(&down, how->filter) &&
              scale_both(&across, &down, how, &from, &to);
    axis_free(&across);
    axis_free(&down);
    return ok || error_no_memory(error);
}
