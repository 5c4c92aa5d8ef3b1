#pragma once

// Seconds on a clock that never goes back.
double clock_seconds(void);
// The CPU time, user and system, that the calling thread has used.
double clock_thread_seconds(void);

// Shares time out among totals, leaving none uncounted.
typedef struct stopwatch {
    double last;
} stopwatch;

static inline stopwatch stopwatch_start(void) {
    return (stopwatch){clock_seconds()};
}

// Adds the time since the last lap to *total, and returns it.
static inline double stopwatch_lap(stopwatch *self, double *total) {
    double now = clock_seconds(), seconds = now - self->last;
    self->last = now;
    *total += seconds;
    return seconds;
}
