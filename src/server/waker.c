// A thread that rings the listed bells, and naps before it looks again. Only when a nap has brought
// nothing does it sleep in a way that needs waking.
#include "server/waker.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/net.h"
#include "base/thread.h"

// Longer than the sampling between two tokens of a step, and too short for a client to notice.
static const double NAP_SECONDS = 200e-6;

struct waker {
    metrics *figures;
    pthread_t thread;
    pthread_mutex_t ringing; // keeps a bell open while it is rung; taken before the other lock

    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, wake_call) calls;
    bool asleep;
    bool stopping;
};

// The lock must be held.
static void unlist(waker *self, wake_call *call) {
    if (call->listed)
        TAILQ_REMOVE(&self->calls, call, link);
    call->listed = false;
}

// False if none is listed.
static bool ring_first(waker *self) {
    pthread_mutex_lock(&self->ringing);
    pthread_mutex_lock(&self->lock);
    wake_call *call = TAILQ_FIRST(&self->calls);
    if (call)
        unlist(self, call);
    pthread_mutex_unlock(&self->lock);
    if (call)
        net_bell_ring(call->bell);
    pthread_mutex_unlock(&self->ringing);
    return call != NULL;
}

// False when it is time to stop.
static bool await_calls(waker *self) {
    pthread_mutex_lock(&self->lock);
    condition_wait_until(&self->changed, &self->lock, clock_seconds() + NAP_SECONDS);
    while (TAILQ_EMPTY(&self->calls) && !self->stopping) {
        self->asleep = true;
        pthread_cond_wait(&self->changed, &self->lock);
    }
    self->asleep = false;
    bool going_on = !self->stopping;
    pthread_mutex_unlock(&self->lock);
    return going_on;
}

static void *keep_ringing(void *argument) {
    waker *self = argument;
    for (double counted = 0; await_calls(self);) {
        while (ring_first(self))
            continue;
        metrics_count_work(self->figures, WORK_WRITE, &counted);
    }
    return NULL;
}

static void free_waker(waker *self) {
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    pthread_mutex_destroy(&self->ringing);
    free(self);
}

waker *waker_start(metrics *figures, brisk_error *error) {
    waker *self = calloc(1, sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    self->figures = figures;
    pthread_mutex_init(&self->ringing, NULL);
    pthread_mutex_init(&self->lock, NULL);
    condition_init(&self->changed);
    TAILQ_INIT(&self->calls);
    if (thread_start(&self->thread, "brisk-waker", keep_ringing, self, error))
        return self;
    free_waker(self);
    return NULL;
}

void waker_stop(waker *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free_waker(self);
}

void waker_ask(waker *self, wake_call *call) {
    pthread_mutex_lock(&self->lock);
    if (!call->listed)
        TAILQ_INSERT_TAIL(&self->calls, call, link);
    call->listed = true;
    bool was_asleep = self->asleep;
    self->asleep = false;
    pthread_mutex_unlock(&self->lock);
    if (was_asleep)
        pthread_cond_signal(&self->changed);
}

void waker_forget(waker *self, wake_call *call) {
    pthread_mutex_lock(&self->ringing);
    pthread_mutex_lock(&self->lock);
    unlist(self, call);
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_unlock(&self->ringing);
}
