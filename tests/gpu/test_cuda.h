// What the files of test_cuda share.
#pragma once

#include "base/gpu.h"

extern cuda_device card;

// The same card, running Turing's code.
static inline cuda_device as_turing(void) {
    cuda_device older = card;
    older.capability = CUDA_OLDEST_CAPABILITY;
    return older;
}

// These return how many failed.
int run_plan_tests(void);
int run_op_tests(void);
