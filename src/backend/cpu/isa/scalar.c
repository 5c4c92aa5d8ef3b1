// Portable C, one lane wide, for CPUs that have none of the other sets.
#define KERNELS scalar_kernels
#define LANES 1
#define TILE_TOKENS 2
#define DIRECT_TOKENS 1
#define FLOAT_TOKENS 4
#define ATTEND_VECTORS 2
#define SIGNED_BYTES true
#define DOT_QUADS

#include "backend/cpu/kernel/vector.h"
#include "base/half.h"

// fmaf is very slow without the instruction. The product is exact in a double, so this differs
// from it only when the sum falls on a tie twice over.
ALWAYS_INLINE floats fused(floats a, floats b, floats c) {
    return (floats){(float)((double)a[0] * b[0] + c[0])};
}

ALWAYS_INLINE floats larger(floats a, floats b) {
    return a[0] > b[0] ? a : b;
}

ALWAYS_INLINE words load_u16(const void *items) {
    uint16_t item;
    memcpy(&item, items, sizeof item);
    return (words){item};
}

ALWAYS_INLINE floats load_f16(const void *halves) {
    return (floats){f16_to_float((uint16_t)load_u16(halves)[0])};
}

ALWAYS_INLINE void store_f16(void *halves, floats values) {
    uint16_t half = f16_from_float(values[0]);
    memcpy(halves, &half, sizeof half);
}

ALWAYS_INLINE ints load_i8(const void *items) {
    return (ints){*(const int8_t *)items};
}

ALWAYS_INLINE words look_up(const uint8_t table[16], words indexes) {
    uint32_t entries = 0;
    for (int shift = 0; shift < 32; shift += 8)
        entries |= (uint32_t)table[indexes[0] >> shift & 15] << shift;
    return (words){entries};
}

static ints dot_quads(ints sums, words weights, words inputs) {
    for (int shift = 0; shift < 32; shift += 8)
        sums += (int8_t)(weights[0] >> shift) * (int8_t)(inputs[0] >> shift);
    return sums;
}

#include "backend/cpu/kernel/all.h"
