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

int32_t test_pick(uint64_t *seed, int32_t least, int32_t most) {
    return least + (int32_t)(test_random(seed) % (uint32_t)(most - least + 1));
}
