// Finding the name that a mistyped one was meant to be.
#pragma once

#include "base/util.h"

// Set typed, offer each candidate, then read best.
typedef struct suggestion {
    const char *typed;
    const char *best; // NULL while none is close
    size_t distance;
} suggestion;

void suggestion_offer(suggestion *nearest, const char *candidate);
