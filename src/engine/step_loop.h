// The step thread, which alone touches the backend, the scheduler and the cache, and the inbox
// through which other threads reach it.
#pragma once

#include <stdatomic.h>

#include "engine/stepper.h"

typedef struct step_loop step_loop;

// A request as its reader and the step thread share it. Whichever is last to let go frees it.
struct brisk_stream {
    step_loop *loop;
    generation *work;
    disk_chain *chain; // or NULL
    atomic_int holders;
    atomic_bool cancelled;

    // Under the loop's lock.
    TAILQ_ENTRY(brisk_stream) link;
    bool posted;
    bool retired;
};

// Opens the backends on a new thread, and waits for the result.
step_loop *step_loop_start(const step_setup *setup, brisk_error *error);
// Every stream must have been cancelled or have ended.
void step_loop_stop(step_loop *loop);
const backend *step_loop_backend(const step_loop *loop);
brisk_stats step_loop_stats(step_loop *loop);
// Has the cache drop the pages that no request holds, before the next request that is submitted.
void step_loop_forget(step_loop *loop);

// Looks for a new stream's prompt on disk, on the calling thread, and posts the stream.
void step_loop_submit(brisk_stream *stream);
// Has the step thread look at a stream that is cancelled or no longer full.
void step_loop_post(brisk_stream *stream);
void stream_release(brisk_stream *stream);
