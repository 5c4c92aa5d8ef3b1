// The codebooks of the IQ formats. An entry packs the indices of its weights' magnitudes, with the
// first weight in the lowest bits.
#pragma once

#include <stdint.h>

// Eight weights of 2 bits. IQ1_M shares IQ1_S's, whose indices stand for -1, 0 and 1.
extern const uint16_t IQ1_S_GRID[2048];
extern const uint16_t IQ2_XXS_GRID[256];
extern const uint16_t IQ2_XS_GRID[512];
extern const uint16_t IQ2_S_GRID[1024];

// Four weights of 4 bits.
extern const uint16_t IQ3_XXS_GRID[256];
extern const uint16_t IQ3_S_GRID[512];
