// One request's choices, from logits to events. It is made on the caller's thread, with all the
// memory that it will need unless it has a grammar, and then belongs to the step thread.
#pragma once

#include "base/clock.h"
#include "engine/event_queue.h"
#include "engine/request.h"
#include "engine/speculator.h"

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
void generation_note_encoding(const sequence *line, double started, double seconds,
                              int32_t tile_count);
draft_order generation_draft_order(sequence *line);
// How a backend may pick the token after so many of the sequence's drafts, and whether more can
// follow that one.
pick_rule generation_pick_rule(const sequence *line, int32_t ahead, bool *goes_on);

// What a step gave for one sequence: its logits or, if they are NULL, the backend's pick.
typedef struct step_output {
    float *logits;
    int32_t picked;
} step_output;

// What the step thread lends to generations.
typedef struct step_tools {
    scheduler *queue;
    sampler *picker;
    float *masked_logits; // room for one row
    speculator *guesser;
    stopwatch clock;
    brisk_stats stats;
} step_tools;

typedef enum generation_news {
    GENERATION_GOES_ON,
    GENERATION_ACCEPTED_DRAFT, // so the sequence must be given its next output of this step
    GENERATION_ENDED,
} generation_news;

generation_news generation_advance(sequence *line, step_output output, step_tools *tools);
// Sends the last event: ERROR if failure is given, or else DONE.
void generation_end(generation *self, scheduler *queue, const brisk_error *failure);
