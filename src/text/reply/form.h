// What a reply_form holds.
#pragma once

#include "text/chat.h"
#include "text/reply/syntax.h"
#include "text/reply/tools.h"
#include "text/reply_form.h"

enum { FORM_MAX_MARKERS = 6 };

struct reply_form {
    tool_list tools;
    const call_syntax *calls;          // NULL if nothing is read as a call
    const reasoning_syntax *reasoning; // NULL if the reply can have none
    bool starts_in_reasoning;          // the prompt has opened it
    bool has_channels;                 // the reply is a series of Harmony's messages
    bool starts_in_answer;             // the prompt has opened the final one
    bool keeps_reasoning_in_text;
    bool single_call;
    bool answers_in_json;
    buffer grammar;
    buffer relaxed;
    size_t schema_work;
    size_t xml_work;
    const char *markers[FORM_MAX_MARKERS];
    size_t marker_count;
};
