// What the x86 instruction sets share. The kernel checker also compiles them over SIMDe, to test
// sets that the CPU at hand lacks.
#pragma once

#if defined(BRISK_EMULATED)
#include "support/emulated_x86.h"
#else
#include <immintrin.h>
#endif

#include "backend/cpu/kernel/vector.h"

// Stops the compiler from regrouping a chain of integer sums, which would spill the tile.
ALWAYS_INLINE ints pin(ints value) {
#if !defined(BRISK_EMULATED)
    __asm__("" : "+v"(value));
#endif
    return value;
}
