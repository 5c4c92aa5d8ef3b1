// Chooses each step's rows. It has no thread, clock or I/O, and a step's cost depends on the
// running sequences alone, not on the queue or the cache.
//
// The owner plans a step, runs it, and appends a token to each of its outputs or removes them.
// Sequences are added and removed between steps.
#pragma once

#include "sched/sequence.h"

typedef struct scheduler scheduler;

typedef struct scheduler_config {
    int32_t max_rows;
    int32_t max_running;       // fewer than max_rows
    int32_t busy_prefill_rows; // of a step in which a sequence is waiting for its next token
    int32_t min_shared_tokens; // a prompt sits out a step in which others compute this much of it
} scheduler_config;

typedef struct scheduler_step {
    batch work;
    sequence **members; // whose each span is
    sequence **outputs; // whose each output row is
} scheduler_step;

// The pool must be able to hold any one sequence, and outlive the scheduler.
scheduler *scheduler_new(const scheduler_config *config, cache *pool);
void scheduler_free(scheduler *self);

// Queues an idle sequence behind the others.
void scheduler_add(scheduler *self, sequence *line);
// Queues an idle sequence that has had its turn ahead of the others.
void scheduler_resume(scheduler *self, sequence *line);
// Makes a sequence idle, to end or to pause it. What it computed stays in the cache until evicted,
// so a paused sequence holds nothing that others need.
void scheduler_remove(scheduler *self, sequence *line);

bool scheduler_has_work(const scheduler *self);
int32_t scheduler_running_count(const scheduler *self);
int32_t scheduler_waiting_count(const scheduler *self);
// Has rows whenever there is work. Valid until the next call.
const scheduler_step *scheduler_plan(scheduler *self);
// The running sequence that was admitted first, or NULL.
sequence *scheduler_oldest(const scheduler *self);
