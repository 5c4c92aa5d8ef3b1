// Choosing the codes and scales that best stand for some weights: the inverse of decoding parts.
#pragma once

#include "quant/quant.h"

enum { FIT_VALUES = 256 };

// Fits one block of 256 or eight of 32. A block's parts depend on its own values alone. NaN counts
// as 0, and values beyond the range of f16 are clamped.
void fit_parts(const quant_format *format, const float values[FIT_VALUES], const quant_parts *out);
