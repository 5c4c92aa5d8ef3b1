// A running engine's watch on its own speed. When steps take far longer than predicted, it logs one
// warning with the cause and the fix.
//
// It judges the engine's steps, not a request's pace, so requests that share the engine raise no
// alarm. All its work is on a thread of its own.
#pragma once

#include "base/error.h"

typedef struct speed_watch speed_watch;

// Returns at once. NULL if it cannot start; the functions below accept that.
speed_watch *watch_start(const brisk_engine *engine);
// After each finished request, from any thread. It only notes how deep the context was.
void watch_note_request(speed_watch *watch, const brisk_usage *usage);
// Before the engine closes, and after the last note.
void watch_stop(speed_watch *watch);
