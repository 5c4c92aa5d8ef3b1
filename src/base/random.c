// Seeds from the system's entropy.
#include "base/random.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/mix.h"

uint64_t random_seed(void) {
    uint64_t seed;
    if (getentropy(&seed, sizeof seed) == 0)
        return seed;
    return mix_hash((uint64_t)getpid(), (uint64_t)(clock_seconds() * 1e9));
}
