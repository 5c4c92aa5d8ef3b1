#include "plan/rope.h"

#include <math.h>

void rope_turns(const rope *rotation, int64_t position, const row_geometry *place, float *cosines,
                float *sines) {
    for (int pair = 0; pair < rotation->dims / 2; pair++) {
        int32_t shift = place ? place->shifts[rotation->axes ? rotation->axes[pair] : 0] : 0;
        double angle = (double)(position + shift) * rotation->frequencies[pair];
        cosines[pair] = (float)(cos(angle) * rotation->magnitude);
        sines[pair] = (float)(sin(angle) * rotation->magnitude);
    }
}

void rope_rotate(const rope *rotation, const float *cosines, const float *sines, float *head) {
    int pairs = rotation->dims / 2;
    int stride = rotation->layout == ROPE_ADJACENT ? 2 : 1;
    int partner = rotation->layout == ROPE_ADJACENT ? 1 : pairs;
    for (int pair = 0; pair < pairs; pair++) {
        float *first = head + pair * stride;
        float x = first[0];
        float y = first[partner];
        first[0] = x * cosines[pair] - y * sines[pair];
        first[partner] = x * sines[pair] + y * cosines[pair];
    }
}
