// Running a request's prompts and turning their events into a reply, for any dialect.
//
// Events collect in choices. A streamed reply writes and empties a choice after each event, and a
// whole one writes them all at the end, so the two cannot differ.
#pragma once

#include "server/routes.h"

typedef struct scored_token {
    int32_t id;
    float logprob;
} scored_token;

typedef struct choice {
    buffer text;
    // If logprobs were asked for: each generated token, followed by its top_count alternatives.
    scored_token *scores;
    size_t score_count;
    size_t score_capacity;
    size_t top_count;
    brisk_finish finish;
    bool begun;         // whether a piece of it has been written
    size_t text_offset; // for the dialect: characters written so far
} choice;

typedef struct reply reply;

typedef struct reply_format {
    void (*write_whole)(reply *answer, buffer *out);
    // These write server-sent events. The last piece is written once answer->done is set.
    void (*write_piece)(reply *answer, size_t index, buffer *out);
    void (*write_end)(const reply *answer, buffer *out);
} reply_format;

struct reply {
    exchange *call;
    const reply_format *format;
    char id[25];
    int64_t created;
    bool streamed;
    bool stream_usage;
    bool logprobs;
    choice *choices; // those of the first prompt, then those of the next
    size_t choice_count;
    brisk_usage usage; // over all prompts
    bool done;

    // The rest is not for dialects.
    struct running_prompt *prompts;
    size_t prompt_count;
    size_t prompt_capacity;
    size_t choice_capacity;
    size_t prompts_done;
    size_t choices_done;
    size_t last_choice; // the last to finish
    size_t tokens_seen;
    int bell;
    bool client_gone;
    bool failed;
    brisk_error failure;
    double started;
    double first_token_at;
};

reply *reply_new(exchange *call, const reply_format *format, brisk_error *error);
// Queues one prompt and adds its choices.
bool reply_submit(reply *answer, const brisk_request *request, brisk_error *error);
// Sends the reply, as a route's last step. It frees answer, now or when the stream ends.
bool reply_send(reply *answer, brisk_error *error);
// Tokens a second over all choices, once it is done; 0 if none came after the first.
double reply_decode_rate(const reply *answer);
// Cancels whatever is still running. answer may be NULL.
void reply_free(reply *answer);
