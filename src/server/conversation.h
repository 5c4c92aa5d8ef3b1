// What every chat dialect turns its request into, and the parts that it gets back.
#pragma once

#include "server/json_read.h"
#include "server/reply.h"
#include "text/reply_form.h"

// Owns its chat and its rules' JSON. Start one with conversation_init, and free it even after a
// failure.
typedef struct conversation {
    brisk_chat *chat;
    reply_rules rules;
    json_object *tool_names; // as its keys
    buffer notes;            // for the reply's `warnings`: JSON strings, with commas between them
} conversation;

bool conversation_init(conversation *self, brisk_error *error);
void conversation_free(conversation *self);

// A tool as any dialect describes it. Only the name is required.
typedef struct tool_fields {
    field name;
    field description;
    field parameters;
    field strict;
} tool_fields;

bool conversation_add_tool(conversation *self, const tool_fields *tool);
// Requires a call of the tool that the field names, which must have been added.
bool conversation_force_tool(conversation *self, const field *name);
// Holds the answer to a JSON Schema or, if the field is absent, to being a JSON object.
bool conversation_set_schema(conversation *self, const field *schema, bool strict);
// Gives the template `reasoning_effort`, unless the field is absent. "none" turns thinking off,
// and any other turns it on.
bool conversation_set_effort(conversation *self, const field *effort);
// Gives the template each member of `chat_template_kwargs`, and reads `reasoning_format`.
bool conversation_read_extensions(conversation *self, const field *body);
// Tells the client of something that was passed over, such as a tool of an unknown type.
void conversation_note(conversation *self, const char *format, ...) PRINTF_LIKE(2, 3);

// Queues it with answer->chosen's settings. Its choices then have their text in `parts`.
bool conversation_submit(conversation *self, reply *answer, brisk_error *error);
// These two are in place of that. The first gives the prompt's text, for brisk_free.
char *conversation_render(conversation *self, const brisk_engine *engine, size_t *length,
                          brisk_error *error);
bool conversation_count_tokens(conversation *self, const brisk_engine *engine, int32_t *count,
                               brisk_error *error);

// ---- The reply ----

// What is new in one part. Each part's first opens it, and its last closes it.
typedef struct part_delta {
    const reply_part *part;
    size_t index;      // among the choice's parts
    size_t call_index; // among its calls
    bool opens;
    bool closes;
    const char *text;
    size_t length;
} part_delta;

// For a dialect's write_piece: false once nothing is new.
bool choice_next_delta(choice *from, part_delta *out);
// Whether it finished by calling tools, with no call cut off.
bool choice_calls_tools(const choice *from);
// Writes a call's id as a JSON string that starts with the prefix. It is the same each time.
void reply_write_call_id(const reply *answer, const choice *from, size_t part_index,
                         const char *prefix, buffer *out);
// The member `warnings`, after a comma, if there are any.
void reply_write_warnings(const reply *answer, buffer *out);
