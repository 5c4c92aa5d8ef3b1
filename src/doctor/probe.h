// Measuring how fast this machine reads memory, which is what limits decoding.
#pragma once

#include "base/error.h"

typedef struct probe_control {
    double seconds; // to spend on each figure, after setting up
    // Or NULL. Asked every few milliseconds; true ends the probe with BRISK_CANCELLED.
    bool (*gives_way)(void *user);
    void *user;
} probe_control;

// Bytes a second that so many threads read together. With a NULL control it takes under a second.
// For that time it holds up to 1 GiB, so read the process's peak memory first.
bool probe_bandwidth(int threads, const probe_control *control, double *bytes_per_second,
                     brisk_error *error);

// For other probes: false, with the error set, once the control gives way.
bool probe_may_go_on(const probe_control *control, brisk_error *error);
