// The parts of threading that differ between systems.
#pragma once

#include <pthread.h>

#include "base/error.h"

// Starts a thread that leaves the process's signals to the program's own threads, as do any that
// it starts in turn. name is at most 15 bytes.
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  brisk_error *error);

// A condition whose deadlines do not move when the date is set.
void condition_init(pthread_cond_t *condition);
// deadline is a time from clock_seconds. False once it has passed.
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);
