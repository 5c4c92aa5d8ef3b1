// What a `rope` does to a head, for any backend to use.
#pragma once

#include "plan/batch.h"
#include "plan/plan.h"

// Fills dims / 2 cosines and as many sines, each times the magnitude. The angles are computed in
// double precision: at position 100,000 a float is off by up to a quarter of a degree.
// place may be NULL.
void rope_turns(const rope *rotation, int64_t position, const row_geometry *place, float *cosines,
                float *sines);
void rope_rotate(const rope *rotation, const float *cosines, const float *sines, float *head);
