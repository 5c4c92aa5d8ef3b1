// Waiting on the engine and on the client's socket at once, and taking the events into a reply.
#pragma once

#include "server/reply.h"

typedef struct running_prompt {
    brisk_stream *stream; // NULL once it is done
    size_t first_choice;
    brisk_usage usage;
} running_prompt;

// What a stream calls, on the engine's thread, when it has an event for the reply.
void reply_announce(void *user);
// Makes the next wait end at once.
void reply_ring(const reply *answer);
// Sleeps until something happens, and takes in the events that have come. A stream's go to out.
void reply_advance(reply *answer, int timeout_ms, buffer *out);
// Writes what a stream's choice has gathered, and empties it.
void reply_write_piece(reply *answer, size_t index, buffer *out);
// Counts this thread's time since the last call as that kind of work.
void reply_count_work(reply *answer, work_kind kind);
