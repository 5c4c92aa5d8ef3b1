// Reading a reply in Harmony, gpt-oss's format. It is a series of messages, each with a header that
// says whether it is reasoning, text or a call:
//
//   <|channel|>analysis<|message|>...<|end|><|start|>assistant<|channel|>final<|message|>...
//   <|channel|>commentary to=functions.NAME <|constrain|>json<|message|>{...}
#pragma once

#include "text/reply/form.h"
#include "text/reply/json_text.h"

typedef enum channel_stage {
    CHANNEL_HEADER,
    CHANNEL_BODY,
    CHANNEL_ARGUMENTS,
    CHANNEL_AFTER_CALL,
    CHANNEL_PASSING,    // the rest is text
    CHANNEL_DISCARDING, // the one call that was allowed has been made
} channel_stage;

typedef struct channel_reader {
    const reply_form *form;
    reply_parts *out;
    channel_stage stage;
    part_kind kind; // of the last message that was not a call
    buffer held;    // what may be the end of a message and the next header; or all of a call so far
    buffer name;
    json_scan scan;
    bool failed;
} channel_reader;

channel_reader channel_reader_start(const reply_form *form);
void channel_reader_free(channel_reader *self);
// As reply_parser_push and reply_parser_end.
bool channel_reader_push(channel_reader *self, const char *text, size_t length, reply_parts *out);
bool channel_reader_end(channel_reader *self, reply_parts *out);
