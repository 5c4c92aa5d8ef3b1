// Whether there is room for a request: among the connections, in memory and in the queue.
// A request takes room only for what it has sent, never for what it says that it will send.
//
// A function that returns false has set call->status and call->refusal.
#pragma once

#include "server/http.h"

enum { MAX_BODY_BYTES = 32 << 20, MAX_HEADER_BYTES = 32 << 10 };

// Refuses at once what would be refused later.
bool admission_check_headers(exchange *call, size_t header_bytes, uint64_t declared_length);
// For the next bytes of the body, which call->received already counts.
bool admission_take_bytes(exchange *call, const char *bytes, size_t length);
// Once the body is in.
bool admission_join_queue(exchange *call);
// Call it before the client can learn that its reply is over, so that its next request finds room.
void admission_leave_queue(exchange *call);
// The body is gone, and the exchange now holds this much instead.
void admission_hold_only(exchange *call, size_t bytes);
