// One request's choices, from logits to events. It is made on the caller's thread, with all the
// memory that it will need, and then belongs to the step thread.
#pragma once

#include "engine/event_queue.h"
#include "engine/request.h"
#include "sched/scheduler.h"

typedef struct generation generation;

// owner is handed back by generation_owner. The rules must outlive the generation.
generation *generation_new(const request_rules *rules, const brisk_request *given, void *owner,
                           brisk_error *error);
void generation_free(generation *self);

event_queue *generation_events(const generation *self);
void *generation_owner(const generation *self);
// The sequence that computes the prompt.
sequence *generation_first_sequence(generation *self);
// The generation that a scheduled sequence is part of.
generation *generation_of(const sequence *line);

// Queues whatever can run: at first the prompt, later the choices that a slow reader paused.
void generation_schedule(generation *self, scheduler *queue);
// Notes a forward pass that had rows of this sequence.
void generation_note_step(const sequence *line, double started, double seconds);
// The picture that an unready sequence needs next. With NULL, it is no longer unready.
picture *generation_missing_picture(sequence *line);
// Notes work on that picture.
void generation_note_encoding(const sequence *line, double started, double seconds, int32_t tiles);
// How a backend may pick the sequence's next token, and whether more can follow that one.
pick_rule generation_pick_rule(const sequence *line, bool *goes_on);

// What a step gave for one sequence: its logits or, if they are NULL, the backend's pick.
typedef struct step_output {
    float *logits;
    int32_t picked;
} step_output;

// Returns true if that ended the generation.
bool generation_advance(sequence *line, step_output output, sampler *picker, scheduler *queue);
// Sends the last event: ERROR if failure is given, or else DONE.
void generation_end(generation *self, scheduler *queue, const brisk_error *failure);
