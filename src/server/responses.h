// OpenAI's Responses API, without stored state.
#pragma once

#include "server/conversation.h"

bool responses_serve(exchange *call, brisk_error *error);

// ---- Between its files ----

// Reads `instructions` and `input`.
bool responses_read_history(const exchange *call, const field *body, brisk_chat *chat);

// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
bool responses_read_tools(conversation *self, const field *body);
// Appends the name by which the model knows the tool that a call or a tool_choice names.
bool responses_read_tool_name(const field *naming, buffer *out);

// A tool as the client knows it.
typedef struct declared_tool {
    const char *name;
    const char *space; // its namespace, or NULL
    bool is_custom;    // it takes free text, which the model gives as the argument `input`
} declared_tool;

// A name that the request does not declare is taken for a function's.
declared_tool responses_find_tool(json_object *body, const char *called_name);

// How much of the reply an item or a response shows.
typedef enum response_stage { STAGE_OPENING, STAGE_SO_FAR } response_stage;

// Each part of the reply is one output item.
void responses_write_item_id(const reply *answer, size_t index, buffer *out);
void responses_write_item(const reply *answer, size_t index, response_stage stage, buffer *out);
// The one content part of a message or of reasoning.
void responses_write_content(const reply_part *part, response_stage stage, buffer *out);
// A custom tool's text, as a JSON string.
void responses_write_custom_input(const reply_part *call, buffer *out);
// Of a reply that is over.
const char *responses_status(const reply *answer);
void responses_write_response(const reply *answer, response_stage stage, buffer *out);

void responses_write_piece(reply *answer, size_t index, buffer *out);
void responses_write_end(const reply *answer, buffer *out);
void responses_write_failure(reply *answer, buffer *out);
