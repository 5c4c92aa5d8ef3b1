// A thread pool for short parallel loops.
//
// A loop ends when its tasks are done, not when every thread has checked in, so a thread that the
// system has put aside delays nothing unless it holds a task. Each thread starts on its own run of
// consecutive tasks, which keeps its reads sequential, and then takes from the ends of the others'.
#pragma once

#include "base/error.h"

typedef struct pool pool;

// thread is below the pool's thread count, and no two running tasks share one.
typedef void pool_task(void *context, int task, int thread);

// threads counts the caller of pool_run.
pool *pool_new(int threads, brisk_error *error);
void pool_free(pool *workers);
// One thread at a time may call it.
void pool_run(pool *workers, int task_count, pool_task *run, void *context);
