// The passes in 16-byte vectors, which every target has, NEON among them; and the choice of a set.
#include "sample/passes.h"

#include "base/cpu_features.h"

#define LANES 4
#define TARGET
#include "sample/passes_body.h"

const logit_passes portable_passes = {scan, weigh};

const logit_passes *logit_passes_for(unsigned features) {
#if defined(__x86_64__)
    if (features & CPU_AVX512_VNNI)
        return &avx512_passes;
    if (features & CPU_AVX2)
        return &avx2_passes;
#else
    (void)features;
#endif
    return &portable_passes;
}
