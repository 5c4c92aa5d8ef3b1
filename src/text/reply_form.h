// The form that one chat's reply takes: how the model marks its reasoning and its tool calls, what
// holds it to that, and reading the reply back into parts.
#pragma once

#include <json-c/json_object.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct chat_template chat_template;

typedef enum tool_choice { TOOLS_AUTO, TOOLS_NONE, TOOLS_REQUIRED } tool_choice;

// What a request asks of its reply. A zeroed one asks nothing. The JSON is borrowed.
typedef struct reply_rules {
    // Or NULL. Each is {"type": "function", "function": {"name", "description", "parameters",
    // "strict"}}, of which only the name must be there.
    json_object *tools;
    tool_choice choice;
    const char *only_tool; // with TOOLS_REQUIRED; NULL for any
    bool single_call;
    json_object *schema; // of the answer, or NULL
    bool strict_schema;
    bool keeps_reasoning_in_text;
} reply_rules;

typedef struct reply_form reply_form;

// Also tells the chat of the tools, so call it once, when the chat has its messages and variables.
// It keeps what it needs of the rules.
reply_form *reply_form_new(const chat_template *format, brisk_chat *chat, const reply_rules *rules,
                           brisk_error *error);
void reply_form_free(reply_form *self);

// GBNF for the whole reply, reasoning included, or NULL if it is free.
const char *reply_form_grammar(const reply_form *self);
// The keywords of schemas that are not strict which the grammar passes over, or NULL.
const char *reply_form_relaxed(const reply_form *self);
// The markers that a parser must see even if they are control tokens.
const char *const *reply_form_markers(const reply_form *self, size_t *count);

// ---- Reading a reply ----

typedef enum part_kind { PART_TEXT, PART_REASONING, PART_TOOL_CALL } part_kind;

// Its text only ever grows, and stays whole UTF-8. A part appears once it has text or a name.
typedef struct reply_part {
    part_kind kind;
    char *name;   // of a call's function
    buffer text;  // of a call: its arguments, as a JSON object
    bool cut_off; // a call that the reply ended in, or that went wrong and follows as text
} reply_part;

// Only the last can still grow. A zeroed list is empty.
typedef struct reply_parts {
    reply_part *items;
    size_t count;
    size_t capacity;
} reply_parts;

void reply_parts_free(reply_parts *parts);

typedef struct reply_parser reply_parser;

// The form must outlive it. NULL without memory.
reply_parser *reply_parser_new(const reply_form *form);
void reply_parser_free(reply_parser *self);
// These give false if memory ran out. The text is whole UTF-8, and the parts do not depend on how
// it was split.
bool reply_parser_push(reply_parser *self, const char *text, size_t length, reply_parts *out);
bool reply_parser_end(reply_parser *self, reply_parts *out);
