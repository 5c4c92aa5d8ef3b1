// How often a kind of guess has lately been right.
#pragma once

#include "base/util.h"

// A zeroed one knows nothing.
typedef struct odds {
    float hits;
    float trials;
} odds;

// It remembers about the last `memory` trials.
static inline void odds_note(odds *self, bool hit, float memory) {
    float kept = 1 - 1 / memory;
    self->hits = self->hits * kept + (float)hit;
    self->trials = self->trials * kept + 1;
}

// The prior counts for as much as a few trials.
static inline float odds_chance(odds seen, float prior) {
    const float prior_trials = 6;
    return (seen.hits + prior * prior_trials) / (seen.trials + prior_trials);
}

enum { ODDS_SEQUENCE_MEMORY = 32, ODDS_ENGINE_MEMORY = 512 };
