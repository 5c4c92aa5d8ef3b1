// Runs a few ops on the GPU and on the CPU, over steps of several sizes, and compares the results.
#pragma once

#include "backend/cuda/card.h"
#include "plan/backend.h"

enum { TRIAL_INPUT = PLAN_INPUT_BUFFER, TRIAL_OUTPUT, TRIAL_MAX_OPS = 2 };

typedef struct kernel_trial {
    const char *subject; // for the error
    tensor table;        // whose rows are the inputs
    int output_width;
    int op_count;
    op ops[TRIAL_MAX_OPS];
} kernel_trial;

bool kernel_trial_run(const kernel_trial *what, card *gpu, backend_config config,
                      brisk_error *error);
