// The kernels' PTX, which the build embeds.
#pragma once

#include "base/util.h"

typedef struct embedded_module {
    const char *name; // of its source or, for matrix.cu, its layout
    int capability;   // the oldest that runs it
    const char *ptx;
} embedded_module;

// Newest capability first, ending with a NULL name. Empty in a build without GPU support.
extern const embedded_module embedded_modules[];

static inline bool cuda_is_built(void) {
    return embedded_modules[0].name != NULL;
}
