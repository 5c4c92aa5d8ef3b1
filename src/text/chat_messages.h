// What a brisk_chat holds. Rendering only reads it.
#pragma once

#include <json-c/json_object.h>

#include "base/buffer.h"
#include "brisk.h"

typedef enum chat_role {
    CHAT_SYSTEM,
    CHAT_DEVELOPER,
    CHAT_USER,
    CHAT_ASSISTANT,
    CHAT_TOOL,
    CHAT_ROLE_COUNT,
} chat_role;

// A message's optional text fields.
enum { CHAT_NOTE_NAME, CHAT_NOTE_TOOL_CALL_ID, CHAT_NOTE_REASONING, CHAT_NOTE_COUNT };

extern const char *const chat_role_names[CHAT_ROLE_COUNT];
extern const char *const chat_note_names[CHAT_NOTE_COUNT];

typedef struct chat_tool_call {
    char *id; // NULL if it has none
    char *name;
    char *arguments_text;
    json_object *arguments; // NULL unless the text is a JSON object
} chat_tool_call;

// What a rendered chat has, as the template's own text, where an image goes.
#define CHAT_IMAGE_PLACEHOLDER "<image>"

typedef struct chat_image {
    size_t place;  // in its message's content
    size_t number; // in the conversation, from 0
    buffer file;
} chat_image;

typedef struct chat_message {
    chat_role role;
    buffer content;
    chat_image *images;
    size_t image_count;
    size_t image_capacity;
    char *notes[CHAT_NOTE_COUNT]; // NULL where not set
    chat_tool_call *calls;
    size_t call_count;
    size_t call_capacity;
} chat_message;

struct brisk_chat {
    chat_message *messages;
    size_t count;
    size_t capacity;
    json_object *variables;
    size_t image_count;
    size_t byte_count; // of all the text that was given, by which a render's limits grow
    // Set by a reply_form: earlier calls and reasoning are put as the model would have written
    // them.
    bool fits_replies;
    buffer tool_instructions; // for a template that is not given the tools
    const char
        *reply_opening; // or NULL; follows the prompt of a template that cannot stop thinking
};

static inline bool chat_is_instruction(const chat_message *message) {
    return message->role == CHAT_SYSTEM || message->role == CHAT_DEVELOPER;
}
