#include "base/cpu_features.h"

#include "base/util.h"

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct cpuid_leaf {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf read_leaf(unsigned leaf, unsigned subleaf) {
    cpuid_leaf out = {0};
    __get_cpuid_count(leaf, subleaf, &out.eax, &out.ebx, &out.ecx, &out.edx);
    return out;
}

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

unsigned cpu_features(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xE6, AVX_VNNI_BIT = 1 << 4, AVX512_BF16_BIT = 1 << 5 };
    if (!has_all(read_leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    unsigned saved_state, high_state;
    __asm__("xgetbv" : "=a"(saved_state), "=d"(high_state) : "c"(0));
    cpuid_leaf extended = read_leaf(7, 0);
    if (!has_all(saved_state, YMM_STATE) || !(extended.ebx & bit_AVX2))
        return 0;

    unsigned newer = extended.eax >= 1 ? read_leaf(7, 1).eax : 0;
    unsigned features = CPU_AVX2 | (newer & AVX_VNNI_BIT ? CPU_AVX_VNNI : 0);
    if (has_all(saved_state, ZMM_STATE) && extended.ecx & bit_AVX512VNNI &&
        has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        features |= CPU_AVX512_VNNI;
    if (newer & AVX512_BF16_BIT && read_leaf(0, 0).ebx == signature_AMD_ebx)
        features |= CPU_ZEN;
    return features;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

unsigned cpu_features(void) {
    return CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? CPU_I8MM : 0);
}

#else

unsigned cpu_features(void) {
    return 0;
}

#endif
