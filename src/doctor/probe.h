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

// The same in parts, for reading it again and again: on a shared host it changes by the second.
typedef struct memory_probe memory_probe;
memory_probe *memory_probe_open(int threads, const probe_control *control, brisk_error *error);
bool memory_probe_read(memory_probe *probe, const probe_control *control, double *bytes_per_second,
                       brisk_error *error);
void memory_probe_close(memory_probe *probe);

// Repeats some work, and gives the seconds that it takes when nothing interrupts it.
typedef bool probe_work(void *context, brisk_error *error);
bool probe_time(probe_work *work, void *context, const probe_control *control, double *seconds,
                brisk_error *error);
