// Chooses each step's rows. It has no thread, clock or I/O, and a step's cost depends on the
// running sequences alone, not on the queue or the cache.
//
// The owner plans a step, may add drafts, builds and runs it, and then appends tokens to each of
// its outputs or removes them. Sequences are added and removed between steps.
#pragma once

#include "sched/sequence.h"

typedef struct scheduler scheduler;

typedef struct scheduler_config {
    int32_t max_rows;    // with room, beside max_running, for all the rows that see each other
    int32_t max_running; // fewer than max_rows
    int32_t min_shared_tokens; // a prompt sits out a step in which others compute this much of it
} scheduler_config;

typedef struct row_allowance {
    int32_t at_start; // of a prompt; further on, rows cost more and there are fewer
    int32_t least;
} row_allowance;

// How many rows a step may have if there are prompts in it.
typedef struct prefill_pace {
    row_allowance busy; // when a sequence is waiting for its next token
    row_allowance idle;
    int32_t doubling_position; // where a row costs twice what the first does; 0 for nowhere
} prefill_pace;

typedef struct scheduler_step {
    sequence **decoding; // those with one token to compute
    int32_t decoding_count;
    int32_t prompt_rows; // of the others
    sequence **unready;  // those held up by their unready_length, oldest first
    int32_t unready_count;

    // Once it is built.
    batch work;
    sequence **members; // whose each span is
    sequence **outputs; // whose each output row is; each draft gives its sequence one more
} scheduler_step;

// The pool must be empty, outlive the scheduler, and be able to hold any one sequence: for one that
// slides, that is cache_most_pages. It also takes cache_most_window_pages and two states, if any.
scheduler *scheduler_new(const scheduler_config *config, cache *pool);
void scheduler_free(scheduler *self);

// Queues an idle sequence behind the others.
void scheduler_add(scheduler *self, sequence *line);
// Stops giving a sequence rows. Unless it is shifted, it then holds nothing that others need.
void scheduler_pause(scheduler *self, sequence *line);
// Lets a paused sequence, or an idle one that has had its turn, go on ahead of the others.
void scheduler_resume(scheduler *self, sequence *line);
// Makes a sequence idle. What it computed stays in the cache until evicted.
void scheduler_remove(scheduler *self, sequence *line);

// Gives a sequence its next token, sliding it first if it is full. Returns true if that token was
// its next draft: the step has then computed the logits after it, and another append must follow.
bool scheduler_append(scheduler *self, sequence *line, int32_t token);
// Lets copies of a running sequence find all that it has computed, even if it is shifted.
void scheduler_share(scheduler *self, const sequence *line);

bool scheduler_has_work(const scheduler *self);
int32_t scheduler_running_count(const scheduler *self);
int32_t scheduler_waiting_count(const scheduler *self);
// It has no rows only if every running sequence is parked, unready or awaits tokens, or waits for
// such a one. Valid until the next call.
const scheduler_step *scheduler_plan(scheduler *self, prefill_pace pace);
// Has the planned step also compute a guess at what comes next in one of its decoding sequences.
// False if there is no room to spare. A step has at most max_running outputs.
bool scheduler_add_draft(scheduler *self, sequence *line, int32_t token);
// The most drafts that the planned step can still take.
int32_t scheduler_draft_room(const scheduler *self);
void scheduler_build(scheduler *self);
// The running or parked sequence that was admitted first, or NULL.
sequence *scheduler_oldest(const scheduler *self);
