// Hashing integers.
#pragma once

#include "base/util.h"

// Folds a value into a hash. The constants are those of SplitMix64.
static inline uint64_t mix_hash(uint64_t hash, uint64_t value) {
    uint64_t bits = hash + (value + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    return bits ^ bits >> 31;
}

// A random stream's nth number, uniform in [0, 1).
static inline double mix_fraction(uint64_t stream, int32_t index) {
    return (double)(mix_hash(stream, (uint64_t)index) >> 11) * 0x1p-53;
}
