// The marks that only the scheduler can know, for a cache that needs them: where a prompt parts
// from what is cached, and where it parts from another that is being computed.
#pragma once

#include "sched/sequence.h"

// For a running sequence that has just taken what the cache has. It may be left to wait for an
// older one. Fewer tokens than `least` are not worth a mark.
void marker_place(cache *pool, const sequence_queue *running, sequence *line, int32_t least);
// Whether the sequence's leader has yet to compute what they share.
bool marker_is_waiting(const sequence *line);
// For a sequence that stops running, before its pages are released.
void marker_leave(cache *pool, const sequence_queue *running, sequence *line);
