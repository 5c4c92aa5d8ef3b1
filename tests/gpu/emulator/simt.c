#include "simt.h"

#include <stdio.h>
#include <stdlib.h>

#include "fiber.h"

typedef enum lane_state { AT_WARP_MEETING, AT_BLOCK_BARRIER, FINISHED } lane_state;

simt_kernel *simt_kernels;
simt_place simt;

static struct {
    const simt_kernel *kernel;
    const void *job;
    bool backwards;
    fiber scheduler;
    fiber threads[SIMT_MAX_THREADS];
    lane_state states[SIMT_MAX_THREADS];
    simt_offer offers[2][WARP_LANES]; // lanes write one while they still read the other
    int turn;
    unsigned first_lane; // of the running warp
    unsigned lanes_run;  // since they last met
} run;

static unsigned in_order(unsigned index, unsigned count) {
    return run.backwards ? count - 1 - index : index;
}

// Goes to the warp's next lane that has work or, after the last, to the scheduler. Lanes that hand
// over directly return to the same places, which the processor can predict.
static void hand_over(fiber *from) {
    fiber *to = &run.scheduler;
    while (to == &run.scheduler && run.lanes_run < WARP_LANES) {
        simt.thread = run.first_lane + in_order(run.lanes_run++, WARP_LANES);
        if (run.states[simt.thread] != FINISHED)
            to = &run.threads[simt.thread];
    }
    if (to != from)
        fiber_switch(from, to);
}

static void stop_at(lane_state state) {
    run.states[simt.thread] = state;
    hand_over(&run.threads[simt.thread]);
}

static void live(void) {
    for (;;) {
        run.kernel->run(run.job);
        stop_at(FINISHED);
    }
}

void simt_sync_block(void) {
    stop_at(AT_BLOCK_BARRIER);
}

const simt_offer *simt_exchange(simt_offer own) {
    simt_offer *offers = run.offers[run.turn];
    offers[simt.thread % WARP_LANES] = own;
    stop_at(AT_WARP_MEETING);
    return offers;
}

// Until its lanes have finished or wait for the block. Returns whether any waits.
static bool run_warp(unsigned first) {
    for (;; run.turn ^= 1) {
        run.first_lane = first;
        run.lanes_run = 0;
        hand_over(&run.scheduler);
        unsigned meeting = 0, waiting = 0;
        for (const lane_state *each = run.states + first; each < run.states + first + WARP_LANES;
             each++) {
            meeting += *each == AT_WARP_MEETING;
            waiting += *each == AT_BLOCK_BARRIER;
        }
        if (meeting == 0)
            return waiting > 0;
        if (meeting < WARP_LANES) {
            fprintf(stderr, "%s: only %u lanes of a warp meet\n", run.kernel->name, meeting);
            abort();
        }
    }
}

static void run_block(void) {
    unsigned warps = simt.threads / WARP_LANES;
    for (unsigned thread = 0; thread < simt.threads; thread++)
        run.states[thread] = AT_BLOCK_BARRIER;
    for (bool waiting = true; waiting;) {
        waiting = false;
        for (unsigned warp = 0; warp < warps; warp++)
            waiting |= run_warp(in_order(warp, warps) * WARP_LANES);
    }
}

void simt_run(const simt_kernel *kernel, simt_place shape, const void *job) {
    simt = shape;
    run.kernel = kernel;
    run.job = job;
    run.backwards = !run.backwards;
    for (unsigned thread = 0; thread < simt.threads; thread++)
        if (!run.threads[thread].stack)
            fiber_start(&run.threads[thread], live);
    unsigned blocks = simt.grid_x * simt.grid_y;
    for (unsigned block = 0; block < blocks; block++) {
        simt.x = in_order(block, blocks) % simt.grid_x;
        simt.y = in_order(block, blocks) / simt.grid_x;
        run_block();
    }
}
