// The tensor cores' products of halves, mma.m16n8k8 and mma.m16n8k16, with rows by columns.
//
// In the PTX ISA's tables a lane has a group, lane / 4, and a place in it, lane % 4. Each register
// holds two neighbouring items along k, from 2 * place on:
//     A:  register r has row group + 8 * (r % 2), and k moved on by 8 * (r / 2)
//     B:  register r has column group, and k moved on by 8 * r
//     C:  float i has row group + 8 * (i / 2), and column 2 * place + i % 2
#include <stdlib.h>

#include "emulated_device.h"

enum { FIRST_B = 4 };

static float product[16][8];
static unsigned readers; // that have had their part of it

static float widened[1 << 16];

__attribute__((constructor)) static void fill_widened(void) {
    for (size_t half = 0; half < COUNT_OF(widened); half++)
        widened[half] = f16_to_float((uint16_t)half);
}

static void multiply(const simt_offer *lanes, int depth) {
    float a[16][16], b[16][8];
    for (int lane = 0; lane < WARP_LANES; lane++) {
        for (int item = 0; item < 2; item++) {
            int group = lane / 4, k = lane % 4 * 2 + item;
            const uint32_t *words = lanes[lane].words;
            for (int r = 0; r < depth / 4; r++)
                a[group + r % 2 * 8][k + r / 2 * 8] = widened[(uint16_t)(words[r] >> 16 * item)];
            for (int r = 0; r < depth / 8; r++)
                b[k + r * 8][group] = widened[(uint16_t)(words[FIRST_B + r] >> 16 * item)];
        }
    }
    memset(product, 0, sizeof product);
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < depth; k++)
            for (int column = 0; column < 8; column++)
                product[row][column] += a[row][k] * b[k][column];
}

static four_floats add_product(four_floats sums, simt_offer own, int depth) {
    const simt_offer *lanes = simt_exchange(own);
    if (readers++ % WARP_LANES == 0)
        multiply(lanes, depth);
    unsigned lane = simt.thread % WARP_LANES;
    for (int i = 0; i < 4; i++)
        sums[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    return sums;
}

four_floats mma_8(four_floats sums, uint32_t a0, uint32_t a1, uint32_t b0) {
    return add_product(sums, (simt_offer){{a0, a1, [FIRST_B] = b0}}, 8);
}

four_floats mma_16(four_floats sums, four_words a, uint32_t b0, uint32_t b1) {
    if (!HAS_MMA_16)
        abort();
    return add_product(sums, (simt_offer){{a[0], a[1], a[2], a[3], b0, b1}}, 16);
}
