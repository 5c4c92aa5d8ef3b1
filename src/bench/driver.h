// Playing one iteration of a load against a target.
#pragma once

#include <time.h>

#include "bench/dialog.h"

typedef struct bench_run {
    timeline *lines; // in the order that they were sent
    size_t count;
    step_totals steps; // during the timed requests
    struct timespec started, ended;
    // Of this process, in bytes, at the end.
    double peak_memory, private_memory, shared_memory;
} bench_run;

typedef struct bench_driver {
    bench_target *target;
    const bench_options *options;
    // Told a few times a second what share of the iteration is done. False cancels it.
    bool (*progress)(void *user, double share);
    void *user;
} bench_driver;

// Free the run even after a failure, when the target is good only for closing.
bool bench_drive(const bench_driver *driver, const bench_load *load, dialog_key key, bench_run *out,
                 brisk_error *error);
void bench_run_free(bench_run *run);
