// Running a request's prompts and turning their events into a reply, for any dialect.
//
// Events collect in choices. A streamed reply writes and empties a choice after each event, and a
// whole one writes them all at the end, so the two cannot differ.
#pragma once

#include "server/choice.h"
#include "server/routes.h"
#include "server/sampling.h"

typedef struct reply reply;

// How the engine's thread tells a reply's that there is an event.
typedef enum wake_mode {
    WAKE_DIRECTLY,
    WAKE_BY_WAKER,
    WAKE_NEVER, // it is about to look anyway
} wake_mode;

typedef struct dialect {
    // Reads the route's own fields, and queues its prompts with reply_submit.
    bool (*submit)(const field *body, reply *answer);
    void (*write_whole)(reply *answer, buffer *out);
    // These write server-sent events. The last piece is written once answer->done is set.
    void (*write_piece)(reply *answer, size_t index, buffer *out);
    void (*write_end)(const reply *answer, buffer *out);
    // For answer->failure, in place of the end. With NULL, the route's error is sent as data.
    void (*write_failure)(reply *answer, buffer *out);
} dialect;

struct reply {
    exchange *call;
    const dialect *format;
    sampling chosen; // all of the request but its prompt
    char id[25];
    int64_t created;
    bool streamed;
    bool stream_usage;
    bool lists_tokens; // keeps them in the choices even without logprobs
    choice *choices;   // those of the first prompt, then those of the next
    size_t choice_count;
    brisk_usage usage; // over all prompts
    bool done;
    size_t events_written; // for a dialect that numbers them

    // The rest is not for dialects.
    reply_form *form; // of a conversation
    buffer warnings;
    struct running_prompt *prompts;
    size_t prompt_count;
    size_t prompt_capacity;
    size_t choice_capacity;
    size_t prompts_done;
    size_t choices_done;
    size_t last_choice; // the last to finish
    size_t tokens_seen;
    size_t held_bytes; // in the choices, as JSON
    wake_call wake;
    _Atomic(wake_mode) waking;
    bool is_fast;    // the last token of the last round came hard on the one before
    double cpu_mark; // up to which this thread's time has been counted
    bool client_gone;
    bool failed;
    brisk_error failure;
    bool reported;
    double first_token_at;
};

// A route's whole work: reads the fields that dialects share, submits, and replies.
bool reply_serve(exchange *call, const dialect *format, brisk_error *error);
// Queues one prompt and adds its choices.
bool reply_submit(reply *answer, const brisk_request *request, brisk_error *error);
// That of the choice's own prompt, once the reply is done.
const brisk_usage *reply_prompt_usage(const reply *answer, const choice *part);
// Tokens a second over all the choices; 0 if none came after the first.
double usage_decode_rate(const brisk_usage *usage, size_t choice_count);
