// Checks storing keys and values, attending and merging against double precision, and checks that
// neither a query's neighbours nor the kernel set change a bit.
#include <math.h>

#include "base/half.h"
#include "checker.h"

enum { PIECES = 2 * SEGMENT_RUNS - 1, MAX_TOKENS = PIECES * KV_PAGE_TOKENS, MAX_SIZE = 128 };

typedef struct scene {
    kv_shape shape;
    kv_piece pieces[PIECES]; // without their memory
    int token_count;
    float keys[MAX_TOKENS][MAX_SIZE];
    float values[MAX_TOKENS][MAX_SIZE];
    float queries[TILE_QUERIES * MAX_SIZE];
    int32_t from[TILE_QUERIES];
    int32_t to[TILE_QUERIES];
} scene;

// Values that f16 and int8 both hold exactly, so that storing them adds no error.
static void draw_head(float *head, int size) {
    for (int i = 0; i < size; i++) {
        int code = i % KV_SCALE_VALUES == 5 ? 127 : (int)(random_bits() % 255) - 127;
        head[i] = ldexpf((float)code, -6 - i / KV_SCALE_VALUES);
    }
}

static void draw_scene(scene *out, kv_shape shape, int window, float sharpness) {
    out->shape = shape;
    out->token_count = 0;
    for (int i = 0; i < PIECES; i++) {
        int first = i % 3 == 1 ? (int)(random_bits() % 40) : 0;
        int length = i % 3 ? 1 + (int)(random_bits() % (KV_PAGE_TOKENS - first)) : KV_PAGE_TOKENS;
        out->pieces[i] = (kv_piece){NULL, NULL, NULL, first, length, out->token_count};
        out->token_count += length;
    }
    for (int t = 0; t < out->token_count; t++) {
        draw_head(out->keys[t], shape.size);
        draw_head(out->values[t], shape.size);
    }
    for (int i = 0; i < TILE_QUERIES * shape.size; i++)
        out->queries[i] = random_float() * sharpness;
    for (int q = 0; q < TILE_QUERIES; q++) {
        out->to[q] = 1 + (out->token_count - 1) * q / (TILE_QUERIES - 1);
        out->from[q] = MAX(out->to[q] - window, 0);
    }
}

// Queries go through the kernels `at_once` at a time. Unused slots hold NaNs.
static void attend(const kernel_set *set, const scene *test, int at_once,
                   float results[TILE_QUERIES][MAX_SIZE]) {
    int size = test->shape.size;
    size_t side = (size_t)size * KV_PAGE_TOKENS * 2, stride = partial_floats(size);
    size_t partials_size = TILE_QUERIES * stride * sizeof(float);
    uint8_t *pages = memset(guarded_new(2 * side * PIECES), 0xFF, 2 * side * PIECES);
    float *partials = guarded_new(partials_size);
    float *totals = memset(guarded_new(partials_size), 0, partials_size);
    kv_piece pieces[PIECES];
    for (int i = 0; i < PIECES; i++) {
        kv_piece *piece = memcpy(&pieces[i], &test->pieces[i], sizeof *piece);
        uint8_t *keys = pages + 2 * side * i;
        piece->keys = piece->later_keys = keys;
        piece->values = keys + side;
        for (int t = 0; t < piece->length; t++)
            set->kernels->store_kv(test->shape, test->keys[piece->position + t],
                                   test->values[piece->position + t], piece->first_slot + t, keys,
                                   keys + side);
    }
    for (int first = 0; first < TILE_QUERIES; first += at_once) {
        int count = MIN(at_once, TILE_QUERIES - first);
        for (int piece = 0; piece < PIECES; piece += SEGMENT_RUNS) {
            set->kernels->attend(&(attention_tile){
                test->shape, pieces + piece, MIN(SEGMENT_RUNS, PIECES - piece), count,
                test->queries + first * size, test->from + first, test->to + first, partials});
            for (int q = 0; q < count; q++)
                set->kernels->merge(totals + (first + q) * stride, partials + q * stride, size);
        }
    }
    for (int q = 0; q < TILE_QUERIES; q++) {
        const float *total = totals + q * stride;
        for (int i = 0; i < size; i++)
            results[q][i] = total[i] / ((const partial_header *)(total + size))->sum;
    }
    guarded_free(totals, partials_size);
    guarded_free(partials, partials_size);
    guarded_free(pages, 2 * side * PIECES);
}

static bool is_accurate(const scene *test, int query, const float *result) {
    int size = test->shape.size;
    double sum = 0, wanted[MAX_SIZE] = {0};
    for (int t = test->from[query]; t < test->to[query]; t++) {
        double score = 0;
        for (int i = 0; i < size; i++)
            score += (double)test->queries[query * size + i] * test->keys[t][i];
        sum += exp(score);
        for (int i = 0; i < size; i++)
            wanted[i] += exp(score) * test->values[t][i];
    }
    // Sharp scores near 100 carry about 1e-5 of rounding into the weights, and values reach 2.
    for (int i = 0; i < size; i++)
        if (!(fabs(result[i] - wanted[i] / sum) < 1e-4))
            return false;
    return true;
}

static bool same_bits(float a[TILE_QUERIES][MAX_SIZE], float b[TILE_QUERIES][MAX_SIZE], int size) {
    for (int q = 0; q < TILE_QUERIES; q++)
        for (int i = 0; i < size; i++)
            if (float_bits(a[q][i]) != float_bits(b[q][i]))
                return false;
    return true;
}

static void check_scene(const kernel_set *set, kv_shape shape, int window, float sharpness) {
    static scene test;
    float alone[TILE_QUERIES][MAX_SIZE], other[TILE_QUERIES][MAX_SIZE];
    draw_scene(&test, shape, window, sharpness);
    attend(set, &test, 1, alone);
    for (int q = 0; q < TILE_QUERIES; q++)
        expect(is_accurate(&test, q, alone[q]), "%s: wrong attention, size %d, window %d, query %d",
               set->name, shape.size, window, q);
    for (int at_once = 2; at_once <= TILE_QUERIES; at_once++) {
        attend(set, &test, at_once, other);
        expect(same_bits(alone, other, shape.size), "%s: attention differs in a tile of %d",
               set->name, at_once);
    }
    attend(scalar_set(), &test, 1, other);
    expect(same_bits(alone, other, shape.size), "%s: attention differs from scalar", set->name);
}

void check_attention(const kernel_set *set) {
    for (int size = KV_SCALE_VALUES; size <= MAX_SIZE; size += KV_SCALE_VALUES) {
        for (int types = 0; types < 4; types++) {
            kv_shape shape = {size, types & 1, types & 2};
            check_scene(set, shape, MAX_TOKENS, 0.3F);
            check_scene(set, shape, 70, 6);
        }
    }
}
