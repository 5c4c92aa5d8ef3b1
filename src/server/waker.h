// Rings replies' bells for the engine's thread. Waking a reader takes a system call of several
// microseconds; this way the engine makes about one a step, however many streams there are.
#pragma once

#include <sys/queue.h>

#include "server/metrics.h"

typedef struct waker waker;

typedef struct wake_call {
    int bell;
    // The waker's own, and zero at first.
    bool listed;
    TAILQ_ENTRY(wake_call) link;
} wake_call;

// Its CPU time is counted in figures.
waker *waker_start(metrics *figures, brisk_error *error);
void waker_stop(waker *self);

// The bell rings within a fraction of a millisecond.
void waker_ask(waker *self, wake_call *call);
// Once this returns, the waker has done with the call and its bell.
void waker_forget(waker *self, wake_call *call);
