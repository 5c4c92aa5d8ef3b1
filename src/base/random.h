// Unpredictable numbers from the system.
#pragma once

#include "base/util.h"

// For seeds, not for secrets: it falls back on the clock.
uint64_t random_seed(void);
