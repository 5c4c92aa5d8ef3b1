// One request's events, on their way from the step thread to the one reader.
#pragma once

#include "sample/sampler.h"

typedef struct event_queue event_queue;

// A queue with this many unread events is full. It still takes more.
enum { EVENT_QUEUE_LIMIT = 256 };

event_queue *event_queue_new(int32_t choices);
void event_queue_free(event_queue *queue);

// ---- The step thread's side ----

// Copies a TOKEN or FINISH event and its text. logprobs may be NULL. False without memory.
bool event_queue_push(event_queue *queue, const brisk_event *event, const token_logprobs *logprobs,
                      bool *full);
// The last event: DONE, or ERROR if failure is given. It cannot fail.
void event_queue_end(event_queue *queue, const brisk_usage *usage, const brisk_error *failure);

// ---- The reader's side ----

// As brisk_stream_next. Sets *made_room if the queue was full and no longer is.
const brisk_event *event_queue_next(event_queue *queue, int timeout_ms, bool *made_room);
// The old function is not running, and never runs again, once this returns.
void event_queue_set_notify(event_queue *queue, void (*notify)(void *user), void *user);
