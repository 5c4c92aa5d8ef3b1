// The instruction sets that this CPU has and its operating system allows.
#pragma once

enum {
    CPU_AVX2 = 1 << 0, // with FMA and F16C
    CPU_AVX_VNNI = 1 << 1,
    CPU_AVX512_VNNI = 1 << 2, // with F, BW, DQ and VL
    CPU_ZEN = 1 << 3,         // AMD, with AVX-512 BF16
    CPU_NEON = 1 << 4,
    CPU_DOTPROD = 1 << 5,
    CPU_I8MM = 1 << 6,
};

// 0 on a CPU that no vector kernels can run on.
unsigned cpu_features(void);
