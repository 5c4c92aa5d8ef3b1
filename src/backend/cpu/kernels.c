// The kernel sets in this build, and the choice among them.
#include "backend/cpu/kernels.h"

#include <stdio.h>

#include "base/cpu_features.h"

extern const cpu_kernels scalar_kernels, avx2_kernels, avx_vnni_kernels, avx512_kernels,
    avx512_zen_kernels, neon_kernels, neon_dotprod_kernels, neon_i8mm_kernels;

const kernel_set kernel_sets[] = {
#if defined(__x86_64__)
    {"avx512-zen", CPU_AVX512_VNNI | CPU_ZEN, &avx512_zen_kernels},
    {"avx512", CPU_AVX512_VNNI, &avx512_kernels},
    {"avx-vnni", CPU_AVX_VNNI, &avx_vnni_kernels},
    {"avx2", CPU_AVX2, &avx2_kernels},
#elif defined(__aarch64__)
    {"neon-i8mm", CPU_DOTPROD | CPU_I8MM, &neon_i8mm_kernels},
    {"neon-dotprod", CPU_DOTPROD, &neon_dotprod_kernels},
    {"neon", CPU_NEON, &neon_kernels},
#endif
    {"scalar", 0, &scalar_kernels},
    {.name = NULL},
};

const kernel_set *kernel_set_choose(const char *name, unsigned features, brisk_error *error) {
    char usable[128] = "";
    bool known = false;
    for (const kernel_set *set = kernel_sets; set->name; set++) {
        bool runs = (set->needs & ~features) == 0;
        bool wanted = !name || strcmp(name, set->name) == 0;
        if (runs && wanted)
            return set;
        known |= wanted;
        size_t length = strlen(usable);
        if (runs)
            snprintf(usable + length, sizeof usable - length, "%s%s", length ? ", " : "",
                     set->name);
    }
    error_field(error, "kernels", "%s \"%s\"; this CPU can run %s",
                known ? "this CPU lacks the instructions for kernels"
                      : "there are no kernels named",
                name, usable);
    return NULL;
}
