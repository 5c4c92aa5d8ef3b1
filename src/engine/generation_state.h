// What generation.c and generation_advance.c share.
#pragma once

#include "engine/generation.h"
#include "text/reply_text.h"

typedef struct choice {
    generation *parent;
    sequence line;
    reply_text *reply;
    matcher *place; // in the request's grammar, if it has one
    draft_state drafts;
    int32_t generated;
    bool drops_space;       // from its first text
    bool paused;            // for a slow reader
    double forward_seconds; // since its last token
} choice;

struct generation {
    void *owner;
    const request_rules *rules;
    const tokenizer *vocabulary;
    checked_request request;
    corpus prompt_text; // if it speculates
    event_queue *events;
    buffer piece; // the text of the event being made
    choice *choices;
    int32_t choice_count;
    int32_t unfinished_count;
    bool ended;
    bool prompt_done;
    double submitted;
    double phase_start; // of the prompt and then of the replies; 0 while queued
    brisk_usage usage;
};
