// What every unit test includes: cmocka with the headers it needs, and shared assertions.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

void assert_contains(const char *text, const char *part);

// A small seeded generator, so that failures repeat.
uint32_t test_random(uint64_t *state);
// Uniform in [-1, 1).
float test_random_float(uint64_t *state);
// From least to most, both included.
int32_t test_pick(uint64_t *seed, int32_t least, int32_t most);
