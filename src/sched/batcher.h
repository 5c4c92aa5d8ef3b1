// Lays out the rows that sequences have been given as a batch.
#pragma once

#include "sched/scheduler.h"

typedef struct batcher batcher;

batcher *batcher_new(const scheduler_config *config, const cache *pool);
void batcher_free(batcher *self);

// Sets the step's work, members and outputs, which last until the next call.
void batcher_build(batcher *self, const sequence_queue *running, const copy_list *copies,
                   scheduler_step *step);
