// Reading a streamed reply from an OpenAI-compatible server into a timeline.
#pragma once

#include <json-c/json_object.h>

#include "base/error.h"
#include "bench/timeline.h"

// Set `line`, and zero the rest.
typedef struct server_reply {
    timeline *line;
    buffer unread; // the start of a line
    buffer event;  // the data so far of one event
    bool has_events;
    bool finished; // by a finish reason or by [DONE]
} server_reply;

// Takes the bytes that came at that time.
bool server_reply_feed(server_reply *reply, const char *bytes, size_t size, double time,
                       brisk_error *error);
// Fails unless the reply was a whole stream.
bool server_reply_end(server_reply *reply, double time, brisk_error *error);
void server_reply_free(server_reply *reply);

// The message in an error's JSON, which the value owns; NULL if there is none.
const char *server_complaint(json_object *value);
