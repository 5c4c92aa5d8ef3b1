// What the fuzz targets for model files have in common.
#pragma once

#include "base/util.h"

// Reads all that an unpacked bundle (model_bundle.h) holds, and opens it as a model with its
// projector and its adapter. If that is small, it is run. Aborts on a fault.
void model_trial(const char *path);

// A size to try in place of another. A model stays whole only if a size changes in its settings and
// its tensors at once, so the targets' mutators change it everywhere.
uint32_t model_trial_other_size(uint32_t size, uint64_t *seed);

// libFuzzer's, and NULL without it. NOLINTBEGIN(readability-identifier-naming)
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
// NOLINTEND(readability-identifier-naming)
