// AVX-512 with VNNI: Ice Lake and later.
#define KERNELS avx512_kernels

#include "backend/cpu/isa/x86_512.h"

#include "backend/cpu/kernel/all.h"
