// The kernel checker: runs every kernel set that the CPU, or its emulation, has. It needs no
// library, so that it can be cross-compiled.
#pragma once

#include "backend/cpu/kernels.h"

// Counts one check, and reports it if it failed.
void expect(bool passed, const char *format, ...) PRINTF_LIKE(2, 3);

uint32_t random_bits(void);
// Uniform in [-1, 1).
float random_float(void);

// Aligned, filled with a pattern, and followed by guard bytes that guarded_free checks.
void *guarded_new(size_t size);
void guarded_free(void *memory, size_t size);

double true_activation(activation curve, double x);
bool same_floats(const float *a, const float *b, size_t count); // to the bit

const kernel_set *scalar_set(void);

void check_products(const kernel_set *set);
void check_int16(const kernel_set *set);
void check_endings(const kernel_set *set);
void check_combinations(const kernel_set *set);
void check_recurrence(const kernel_set *set);
void check_attention(const kernel_set *set);
