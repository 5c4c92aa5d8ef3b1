// The passes in 64-byte vectors.
#include "sample/passes.h"

#if defined(__x86_64__)
#define LANES 16
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl")))
#include "sample/passes_body.h"

const logit_passes avx512_passes = {scan, weigh};
#endif
