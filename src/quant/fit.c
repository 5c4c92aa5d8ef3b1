// A weighted least-squares search. Each trial rounds a group to the levels that a guessed scale
// and min give, and then solves for the scale and min that suit those levels best. Eight groups
// are fitted side by side, so the sums vectorise without changing their order.
#include "quant/fit.h"

#include <math.h>

#include "base/half.h"
#include "quant/blocks.h"

enum { LANES = 8, MAX_GROUP = 32, MAX_TILES = 2 };
static const float F16_MAX = 65504;

static const float EMPHASIS = 1;

typedef struct tile {
    int length; // of a group
    bool has_min;
    float least_min;
    float low, high; // levels
    float values[MAX_GROUP][LANES];
    float weights[MAX_GROUP][LANES];
    float total_weight[LANES], smallest[LANES], largest[LANES];
} tile;

// A value is about scale * level - min.
typedef struct fit {
    float scale[LANES], min[LANES], error[LANES];
} fit;

// Weighted sums over a group, of its levels q and of the residuals r that they leave.
typedef struct sums {
    float rr[LANES], rq[LANES], qq[LANES], r[LANES], q[LANES];
} sums;

ALWAYS_INLINE float clamp(float value, float low, float high) {
    value = value > low ? value : low;
    return value < high ? value : high;
}

// Adding 1.5 * 2^23 leaves no room for a fraction.
ALWAYS_INLINE float nearest(float value, float low, float high) {
    return clamp(value, low, high) + 0x1.8p23F - 0x1.8p23F;
}

static float inverse(float value) {
    return fabsf(value) > 1e-20F ? 1 / value : 0;
}

// Large values count for more: a plain fit clips them, and they matter most to a model.
static void weigh(tile *groups) {
    float squares[LANES] = {0}, emphasis[LANES];
    for (int i = 0; i < groups->length; i++)
        for (int lane = 0; lane < LANES; lane++) {
            float value = groups->values[i][lane];
            squares[lane] += value * value;
            groups->smallest[lane] = MIN(value, groups->smallest[lane]);
            groups->largest[lane] = MAX(value, groups->largest[lane]);
        }
    for (int lane = 0; lane < LANES; lane++) {
        emphasis[lane] = EMPHASIS * inverse(sqrtf(squares[lane] / (float)groups->length));
    }
    for (int i = 0; i < groups->length; i++)
        for (int lane = 0; lane < LANES; lane++) {
            groups->weights[i][lane] = 1 + emphasis[lane] * fabsf(groups->values[i][lane]);
            groups->total_weight[lane] += groups->weights[i][lane];
        }
}

static void tile_load(tile *groups, const quant_format *format, const float *values) {
    const quant_coding *coding = &format->coding;
    groups->length = coding->group_values;
    groups->has_min = coding->has_min;
    groups->least_min =
        format->block_values == LARGE_BLOCK ? 0 : -F16_MAX; // group mins lack a sign
    groups->low = (float)MAX(-coding->zero, -127);          // other readers do not expect -128
    groups->high = (float)((1 << coding->bits) - 1 - coding->zero);
    for (int lane = 0; lane < LANES; lane++) {
        groups->total_weight[lane] = 0;
        groups->smallest[lane] = F16_MAX;
        groups->largest[lane] = -F16_MAX;
        for (int i = 0; i < groups->length; i++) {
            float value = values[lane * groups->length + i];
            groups->values[i][lane] = isnan(value) ? 0 : clamp(value, -F16_MAX, F16_MAX);
        }
    }
    weigh(groups);
}

static sums measure(const tile *groups, const fit *guess) {
    sums total = {0};
    float steps[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        steps[lane] = inverse(guess->scale[lane]);
    }
    for (int i = 0; i < groups->length; i++)
#pragma GCC unroll 1 // once unrolled, gcc does not vectorise it
        for (int lane = 0; lane < LANES; lane++) {
            float value = groups->values[i][lane] + guess->min[lane];
            float level = nearest(value * steps[lane], groups->low, groups->high);
            float residual = value - level * guess->scale[lane];
            float weighted_residual = groups->weights[i][lane] * residual;
            float weighted_level = groups->weights[i][lane] * level;
            total.rr[lane] += weighted_residual * residual;
            total.rq[lane] += weighted_residual * level;
            total.qq[lane] += weighted_level * level;
            total.r[lane] += weighted_residual;
            total.q[lane] += weighted_level;
        }
    return total;
}

static void keep_better(fit *best, const fit *other) {
    for (int lane = 0; lane < LANES; lane++) {
        bool better = other->error[lane] < best->error[lane];
        best->scale[lane] = better ? other->scale[lane] : best->scale[lane];
        best->min[lane] = better ? other->min[lane] : best->min[lane];
        best->error[lane] = better ? other->error[lane] : best->error[lane];
    }
}

static fit no_fit(void) {
    fit none = {0};
    for (int lane = 0; lane < LANES; lane++) {
        none.error[lane] = INFINITY;
    }
    return none;
}

// Tries the least-squares scale and min for the levels that the guess rounds to.
static void try_refined(const tile *groups, fit guess, fit *best) {
    sums at = measure(groups, &guess);
    for (int lane = 0; lane < LANES; lane++) {
        float weight = groups->total_weight[lane], rq = at.rq[lane], qq = at.qq[lane],
              r = at.r[lane], q = at.q[lane];
        float determinant = qq * weight - q * q;
        float more_min = groups->has_min && determinant > 1 ? (rq * q - r * qq) / determinant : 0;
        more_min = MAX(more_min, groups->least_min - guess.min[lane]);
        float pull = rq + more_min * q;
        float more_scale = pull / MAX(qq, 1);
        guess.scale[lane] += more_scale;
        guess.min[lane] += more_min;
        guess.error[lane] =
            at.rr[lane] + more_min * (2 * r + more_min * weight) - more_scale * pull;
    }
    keep_better(best, &guess);
}

// The value farthest from zero is put near the lowest level, which has no positive twin.
static fit search_scale(const tile *groups) {
    static const float OVERSHOOTS[] = {0, -0.3F, 0.3F, -0.6F, -1, 0.6F, -1.4F, 1, -1.9F, -2.5F};
    int trials = groups->high > 100 ? 4 : (int)COUNT_OF(OVERSHOOTS); // 8 bits have little to gain
    fit best = no_fit(), guess = {0};
    for (int trial = 0; trial < trials; trial++) {
        for (int lane = 0; lane < LANES; lane++) {
            float smallest = groups->smallest[lane], largest = groups->largest[lane];
            guess.scale[lane] =
                (-smallest > largest ? smallest : largest) / (groups->low - OVERSHOOTS[trial]);
        }
        try_refined(groups, guess, &best);
    }
    return best;
}

// Each end of the values' range is put near its end of the levels.
static fit search_scale_and_min(const tile *groups) {
    static const float OVERSHOOTS[] = {0, -0.3F, 0.3F, 0.6F};
    fit best = no_fit(), guess = {0};
    for (size_t below = 0; below < COUNT_OF(OVERSHOOTS); below++) {
        for (size_t above = 0; above < COUNT_OF(OVERSHOOTS); above++) {
            for (int lane = 0; lane < LANES; lane++) {
                float smallest = MIN(groups->smallest[lane], -groups->least_min);
                guess.scale[lane] = (groups->largest[lane] - smallest) /
                                    (groups->high + OVERSHOOTS[below] + OVERSHOOTS[above]);
                guess.min[lane] = -smallest - OVERSHOOTS[below] * guess.scale[lane];
            }
            try_refined(groups, guess, &best);
        }
    }
    return best;
}

static fit search(const tile *groups) {
    fit best = groups->has_min ? search_scale_and_min(groups) : search_scale(groups);
    try_refined(groups, best, &best);
    return best;
}

static void put_codes(const tile *groups, const fit *chosen, int zero, uint8_t *codes) {
    for (int lane = 0; lane < LANES; lane++) {
        float steps = inverse(chosen->scale[lane]), min = chosen->min[lane];
        float low = groups->low, high = groups->high;
        for (int i = 0, length = groups->length; i < length; i++)
            *codes++ = (int)nearest((groups->values[i][lane] + min) * steps, low, high) + zero;
    }
}

// Rounds *value to f16 in place.
static uint16_t round_to_f16(float *value) {
    uint16_t bits = f16_from_float(clamp(*value, -F16_MAX, F16_MAX));
    *value = f16_to_float(bits);
    return bits;
}

static void fit_small_blocks(const quant_format *format, const float *values,
                             const quant_parts *out) {
    tile groups;
    tile_load(&groups, format, values);
    fit best = search(&groups);
    for (int lane = 0; lane < LANES; lane++) {
        out->scales[lane] = round_to_f16(&best.scale[lane]);
        if (groups.has_min)
            out->mins[lane] = round_to_f16(&best.min[lane]);
    }
    put_codes(&groups, &best, format->coding.zero, out->codes);
}

// The units in which a large block's group scales and mins are counted, and the counts' range.
typedef struct units {
    float scale, min;
    float low, high;
} units;

// Tries the whole numbers of units around the ideal scales and mins.
static fit search_multiples(const tile *groups, const fit *ideal, const units *unit) {
    float per_scale = inverse(unit->scale), per_min = inverse(unit->min);
    int min_reach = groups->has_min;
    fit best = no_fit(), guess;
    for (int scale_step = -1; scale_step <= 1; scale_step++) {
        for (int min_step = -min_reach; min_step <= min_reach; min_step++) {
            for (int lane = 0; lane < LANES; lane++) {
                guess.scale[lane] =
                    unit->scale * nearest(ideal->scale[lane] * per_scale + (float)scale_step,
                                          unit->low, unit->high);
                // The middle level stays where it was.
                float min =
                    ideal->min[lane] + (guess.scale[lane] - ideal->scale[lane]) * groups->high / 2;
                guess.min[lane] =
                    unit->min * nearest(min * per_min + (float)min_step, 0, unit->high);
            }
            memcpy(guess.error, measure(groups, &guess).rr, sizeof guess.error);
            keep_better(&best, &guess);
        }
    }
    return best;
}

// Formats with mins count in 6 unsigned bits, and the others in 8 signed bits.
static units choose_units(const fit *ideals, int count, bool has_min, const quant_parts *out) {
    units unit = {.low = has_min ? 0 : -128, .high = has_min ? 63 : 127};
    for (int t = 0; t < count; t++)
        for (int lane = 0; lane < LANES; lane++) {
            if (fabsf(ideals[t].scale[lane]) > fabsf(unit.scale))
                unit.scale = ideals[t].scale[lane];
            unit.min = MAX(unit.min, ideals[t].min[lane]);
        }
    unit.scale /= has_min ? unit.high : unit.low;
    unit.min /= unit.high;
    *out->scales = round_to_f16(&unit.scale);
    if (has_min)
        *out->mins = round_to_f16(&unit.min);
    return unit;
}

static void fit_large_block(const quant_format *format, const float *values,
                            const quant_parts *out) {
    const quant_coding *coding = &format->coding;
    int tile_values = LANES * coding->group_values, count = LARGE_BLOCK / tile_values;
    tile tiles[MAX_TILES];
    fit ideals[MAX_TILES];
    for (int t = 0; t < count; t++) {
        tile_load(&tiles[t], format, values + t * tile_values);
        ideals[t] = search(&tiles[t]);
    }
    units unit = choose_units(ideals, count, coding->has_min, out);
    for (int t = 0; t < count; t++) {
        fit best = search_multiples(&tiles[t], &ideals[t], &unit);
        for (int lane = 0; lane < LANES; lane++) {
            out->group_scales[t * LANES + lane] =
                (int8_t)nearest(best.scale[lane] * inverse(unit.scale), unit.low, unit.high);
            if (coding->has_min)
                out->group_mins[t * LANES + lane] =
                    (int8_t)nearest(best.min[lane] * inverse(unit.min), 0, unit.high);
        }
        put_codes(&tiles[t], &best, coding->zero, out->codes + t * tile_values);
    }
}

void fit_parts(const quant_format *format, const float values[FIT_VALUES], const quant_parts *out) {
    if (format->block_values == LARGE_BLOCK)
        fit_large_block(format, values, out);
    else
        fit_small_blocks(format, values, out);
}
