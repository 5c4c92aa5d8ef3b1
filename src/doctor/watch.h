// A running engine's watch on its own speed. When steps take far longer than predicted, it logs one
// warning with the cause and the fix.
//
// It judges the engine's steps, not a request's pace, so requests that share the engine raise no
// alarm. All its work is on a thread of its own.
#pragma once

#include "base/error.h"
#include "doctor/findings.h"

typedef struct speed_watch speed_watch;

typedef enum limit_state {
    LIMIT_UNAVAILABLE, // on a GPU, or the probes failed
    LIMIT_PENDING,     // the probes await an idle moment
    LIMIT_KNOWN,
} limit_state;

// For decoding one stream: what the bandwidth allows, or the prediction if arithmetic is slower.
typedef struct speed_limit {
    limit_state state;
    int32_t depth; // that of the last request
    double tokens_per_second;
    double token_bytes;
    double bandwidth;
    bool memory_bound;
} speed_limit;

typedef struct watch_report {
    speed_limit limit;
    bool examined;  // until then nothing has been looked for
    findings found; // in the set-up, and in the latest stretch of work
} watch_report;

// Returns at once. NULL if it cannot start; the functions below accept that. The options are those
// that the engine was opened with, and outlive the watch.
speed_watch *watch_start(const brisk_engine *engine, const brisk_options *options);
// From any thread, at once. The first call has the watch start making reports.
void watch_ask(speed_watch *watch, watch_report *out);
// After each finished request, from any thread. It only notes how deep the context was.
void watch_note_request(speed_watch *watch, const brisk_usage *usage);
// Before the engine closes, and after the last note.
void watch_stop(speed_watch *watch);
