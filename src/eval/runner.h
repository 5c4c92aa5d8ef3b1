// Runs one sequence of known tokens through a backend, with no scheduler and no prefix cache.
#pragma once

#include "plan/backend.h"

typedef struct runner {
    backend *device;
    kv_run *pages;
    int32_t *rows;   // 0, 1, 2, ...
    int32_t adapter; // for the caller to set
} runner;

// Sets config's page counts and max_outputs itself. The plan must outlive the runner.
bool runner_open(runner *self, const backend_class *class, const plan *model, backend_config config,
                 brisk_error *error);
// Also for a zeroed runner, or one that failed to open.
void runner_close(runner *self);

// Runs sequence[start] up to sequence[end], at most max_rows tokens. Earlier ones must have been
// run, and starting from 0 begins a new sequence. Gives the logits of the positions from
// first_output on, if there are any, which last until the next step.
bool runner_step(runner *self, const int32_t *sequence, int32_t start, int32_t end,
                 int32_t first_output, float **logits, brisk_error *error);
