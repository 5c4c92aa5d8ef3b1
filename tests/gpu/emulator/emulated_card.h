// The card that this stand-in for libcuda.so.1 pretends to be. A test in the same process finds it
// with dlsym. For another process, each setting is also a variable, such as EMULATED_GPU_MEMORY.
#pragma once

#include <stdint.h>

typedef struct emulated_card {
    int64_t version;
    int64_t capability;
    int64_t memory;
    int64_t start_status; // that cuInit returns
    // After so many more calls, or graph launches, all that follow fail. Negative for never.
    int64_t calls_left;
    int64_t graphs_left;
    const char *skipped; // kernels whose names start with this do nothing

    // What has happened.
    int64_t live_objects; // allocations, modules, streams, events, graphs and holds on the context
    int64_t allocations;
    int64_t kernel_launches;
    int64_t graph_launches;
    int64_t downloaded_bytes;
} emulated_card;
