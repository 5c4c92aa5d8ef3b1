// Sums over a row are taken block by block, in doubles and in order.
#include "sample/logits.h"

#include <float.h>
#include <math.h>
#include <stdalign.h>
#include <stdlib.h>

enum { VECTOR_BYTES = 64 }; // at the widest

// What the light blocks together may be taken to weigh, beside the best token's 1.
#define MAX_EXCESS 0.5F

candidate logits_limit(float floor) {
    return (candidate){.logit = MAX(floor, -FLT_MAX), .token = INT32_MAX};
}

bool logits_row_init(logits_row *row, int32_t size, const logit_passes *passes) {
    *row = (logits_row){.passes = passes, .size = size, .block_count = DIV_UP(size, LOGITS_BLOCK)};
    for (int i = 0; i < LOGITS_BLOCK; i++)
        row->last_block[i] = -INFINITY;
    size_t padded_count = ROUND_UP(row->block_count, LOGITS_BLOCK);
    row->block_largest = calloc(padded_count, sizeof *row->block_largest);
    row->block_masses = calloc(padded_count, sizeof *row->block_masses);
    return row->block_largest && row->block_masses;
}

void logits_row_free(logits_row *row) {
    free(row->block_largest);
    free(row->block_masses);
}

static const float *block_values(const logits_row *row, int32_t block) {
    return block == row->block_count - 1 ? row->last_block : row->values + block * LOGITS_BLOCK;
}

static float largest_of(const float *values, int32_t count) {
    float largest = -INFINITY;
    for (int32_t i = 0; i < count; i++)
        largest = MAX(largest, values[i]);
    return largest;
}

bool logits_scan(logits_row *row, const float *values) {
    int32_t last = row->block_count - 1;
    int32_t last_start = last * LOGITS_BLOCK;
    bool clean = row->passes->scan(values, last, row->block_largest);
    memcpy(row->last_block, values + last_start, (row->size - last_start) * sizeof *values);
    clean &= row->passes->scan(row->last_block, 1, row->block_largest + last);
    row->values = values;
    row->largest = largest_of(row->block_largest, row->block_count);
    // Huge finite logits can also overflow the scan's sum into NaN.
    for (int32_t token = 0; !clean && token < row->size; token++)
        if (isnan(values[token]))
            return false;
    return row->largest < INFINITY;
}

int32_t logits_best(const logits_row *row) {
    int32_t block = 0;
    while (row->block_largest[block] < row->largest)
        block++;
    int32_t token = block * LOGITS_BLOCK;
    while (row->values[token] < row->largest)
        token++;
    return token;
}

static bool may_reach(const logits_row *row, int32_t block, candidate limit) {
    return ranks_before((candidate){row->block_largest[block], block * LOGITS_BLOCK}, limit);
}

int32_t logits_gather(const logits_row *row, candidate limit, candidate *out) {
    int32_t count = 0;
    for (int32_t block = 0; block < row->block_count; block++) {
        if (!may_reach(row, block, limit))
            continue;
        const float *values = block_values(row, block);
        for (int32_t i = 0; i < LOGITS_BLOCK; i++) {
            candidate item = {.logit = values[i], .token = block * LOGITS_BLOCK + i};
            if (item.logit >= limit.logit && ranks_before(item, limit))
                out[count++] = item;
        }
    }
    return count;
}

// ---- Weights ----

// Tokens that tie with the limit count only if they come before it.
typedef struct weighing {
    float scale;
    candidate limit;
    float later_floor; // for the blocks after the limit's
} weighing;

static weighing weighing_of(candidate limit, float scale) {
    return (weighing){scale, limit, nextafterf(limit.logit, INFINITY)};
}

static float weigh_block(const logits_row *row, int32_t block, const weighing *rule,
                         float *weights) {
    const float *values = block_values(row, block);
    int32_t place = rule->limit.token - block * LOGITS_BLOCK;
    float floor = place > 0 ? rule->limit.logit : rule->later_floor;
    if (place > 0 && place < LOGITS_BLOCK) {
        for (int32_t i = 0; i < LOGITS_BLOCK; i++)
            weights[i] = i >= place && values[i] == floor ? -INFINITY : values[i];
        values = weights;
    }
    return row->passes->weigh(values, row->largest, rule->scale, floor, weights);
}

float logits_weight(const logits_row *row, int32_t token) {
    alignas(VECTOR_BYTES) float weights[LOGITS_BLOCK];
    row->passes->weigh(block_values(row, token / LOGITS_BLOCK), row->largest, 1, -FLT_MAX, weights);
    return weights[token % LOGITS_BLOCK];
}

double logits_mass(const logits_row *row, candidate limit) {
    weighing rule = weighing_of(limit, 1);
    alignas(VECTOR_BYTES) float weights[LOGITS_BLOCK];
    double total = 0;
    for (int32_t block = 0; block < row->block_count; block++)
        if (may_reach(row, block, limit))
            total += weigh_block(row, block, &rule, weights);
    return total;
}

// Sets the blocks' masses, and returns their sum. Those that cannot weigh more than `light` are
// given the most that they could.
static double share_out(logits_row *row, const weighing *rule, float light) {
    for (int32_t first = 0; first < row->block_count; first += LOGITS_BLOCK)
        row->passes->weigh(row->block_largest + first, row->largest, rule->scale, rule->limit.logit,
                           row->block_masses + first);
    alignas(VECTOR_BYTES) float weights[LOGITS_BLOCK];
    double total = 0;
    for (int32_t block = 0; block < row->block_count; block++) {
        float most = row->block_masses[block] * LOGITS_BLOCK;
        float mass = most > light ? weigh_block(row, block, rule, weights) : most;
        row->block_masses[block] = mass;
        total += mass;
    }
    return total;
}

static int32_t draw(logits_row *row, candidate limit, float scale, double fraction, float light) {
    weighing rule = weighing_of(limit, scale);
    double left = fraction * share_out(row, &rule, light);
    int32_t block = 0;
    while (block < row->block_count - 1 && left >= row->block_masses[block])
        left -= row->block_masses[block++];
    alignas(VECTOR_BYTES) float weights[LOGITS_BLOCK];
    weigh_block(row, block, &rule, weights);
    for (int i = 0; i < LOGITS_BLOCK; i++) {
        left -= weights[i];
        if (left < 0)
            return block * LOGITS_BLOCK + i;
    }
    return LOGITS_MISSED;
}

int32_t logits_draw(logits_row *row, candidate limit, float scale, double fraction) {
    int32_t token = draw(row, limit, scale, fraction, 0);
    return token == LOGITS_MISSED ? logits_best(row) : token; // it fell into the sums' rounding
}

int32_t logits_try_draw(logits_row *row, candidate limit, float scale, double fraction) {
    return draw(row, limit, scale, fraction, MAX_EXCESS / (float)row->block_count);
}
