// One choice of a reply, as its events have built it so far.
#pragma once

#include "base/buffer.h"
#include "text/reply_form.h"

typedef struct scored_token {
    int32_t id;
    float logprob;
} scored_token;

typedef struct choice {
    // What has not been written yet.
    buffer text;
    scored_token *scores; // if kept: each generated token, followed by its top_count alternatives
    size_t score_count;
    size_t score_capacity;
    size_t top_count;

    // Of a conversation: all of its text, and how far choice_next_delta has got.
    reply_parser *parser;
    reply_parts parts;
    size_t parts_closed;
    size_t calls_closed;
    size_t part_offset;
    bool part_opened;

    size_t prompt_index;
    int32_t slot_id;
    int32_t generated_tokens;
    double last_token_at;
    bool has_new_line;
    brisk_finish finish;
    buffer stop_string;  // the one that finished it
    bool begun;          // whether a piece of it has been written
    size_t text_offset;  // for the dialect: characters written so far
    bool in_custom_call; // likewise: the open part calls a tool that takes free text
} choice;

// Takes a TOKEN or FINISH event. Returns false if memory ran out.
bool choice_add(choice *part, const brisk_event *event, bool keeps_tokens);
void choice_free(choice *part);
