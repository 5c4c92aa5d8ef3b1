#include "support/check.h"

#include <string.h>

void assert_contains(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

uint32_t test_random(uint64_t *state) {
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*state >> 32);
}

float test_random_float(uint64_t *state) {
    return (float)(test_random(state) >> 8) * 0x1p-23F - 1;
}
