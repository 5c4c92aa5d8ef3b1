// Runs a kernel on the host, one block at a time, with each thread as a fiber.
//
// A warp runs alone until it reaches a barrier of its block, and its lanes one by one until they
// meet. That order is reversed at every launch, so a missing barrier changes the results.
#pragma once

#include "backend/cuda/jobs.h"

enum { SIMT_MAX_THREADS = 1024 };

typedef struct simt_kernel {
    const char *name;
    size_t job_size;
    unsigned most_threads;
    void (*run)(const void *job);
    struct simt_kernel *next;
} simt_kernel;

// Every kernel adds itself as the library loads.
extern simt_kernel *simt_kernels;

typedef struct simt_place {
    unsigned grid_x;
    unsigned grid_y;
    unsigned threads;
    int capability; // that the module was compiled for
    unsigned x;
    unsigned y;
    unsigned thread;
} simt_place;

// The running thread's.
extern simt_place simt;

// One launch at a time. Aborts if a warp's lanes do not all meet at the same kind of instruction.
void simt_run(const simt_kernel *kernel, simt_place shape, const void *job);

void simt_sync_block(void);

typedef struct simt_offer {
    uint32_t words[6];
} simt_offer;

// Waits for the whole warp, and gives what each lane offered, until the next call.
const simt_offer *simt_exchange(simt_offer own);
