// The passes in 32-byte vectors.
#include "sample/passes.h"

#if defined(__x86_64__)
#define LANES 8
#define TARGET __attribute__((target("avx2")))
#include "sample/passes_body.h"

const logit_passes avx2_passes = {scan, weigh};
#endif
