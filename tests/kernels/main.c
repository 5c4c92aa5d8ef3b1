#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/cpu_features.h"
#include "checker.h"

enum { GUARD_SIZE = 128, GUARD_BYTE = 0xFD };

static int passes, failures;
static uint64_t random_state = 1;

void expect(bool passed, const char *format, ...) {
    passes += passed;
    if (passed || ++failures > 30)
        return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(random_state >> 32);
}

float random_float(void) {
    return (float)(random_bits() >> 8) * 0x1p-23F - 1;
}

void *guarded_new(size_t size) {
    void *memory = aligned_alloc(64, ROUND_UP(size + GUARD_SIZE, 64));
    if (!memory)
        abort();
    return memset(memory, GUARD_BYTE, size + GUARD_SIZE);
}

void guarded_free(void *memory, size_t size) {
    for (size_t i = 0; i < GUARD_SIZE; i++)
        if (((uint8_t *)memory)[size + i] != GUARD_BYTE)
            expect(false, "a kernel wrote %zu bytes past a buffer of %zu", i, size);
    free(memory);
}

bool same_floats(const float *a, const float *b, size_t count) {
    return memcmp((const void *)a, (const void *)b, count * sizeof *a) == 0;
}

const kernel_set *scalar_set(void) {
    return kernel_set_choose("scalar", 0, NULL);
}

// Arguments name sets that must run, so that a run cannot pass by skipping them.
int main(int argc, char **argv) {
#if defined(BRISK_EMULATED)
    unsigned features = ~0U;
#else
    unsigned features = cpu_features();
#endif
    for (int i = 1; i < argc; i++)
        expect(kernel_set_choose(argv[i], features, NULL), "%s cannot run here", argv[i]);
    for (const kernel_set *set = kernel_sets; set->name; set++) {
        bool runs = kernel_set_choose(set->name, features, NULL);
        printf("%s: %s\n", set->name, runs ? "checking" : "skipped, as this CPU lacks it");
        if (!runs)
            continue;
        random_state = 1;
        check_products(set);
        check_int16(set);
        check_endings(set);
        check_combinations(set);
        check_recurrence(set);
        check_attention(set);
    }
    printf("%d passed, %d failed\n", passes, failures);
    return failures > 0;
}
