// Building a chat's messages from any dialect's parts, blocks or items.
#pragma once

#include "server/image_source.h"

// Set `chat` and `fetcher.call`, and zero the rest.
typedef struct history {
    brisk_chat *chat;
    image_fetcher fetcher;
    const char *role; // of the last message; NULL before the first
    bool after_text;
    buffer reasoning;     // of the last message
    json_tally arguments; // of all the calls
} history;

// The role must outlive the history.
bool history_start(history *self, const char *role, brisk_error *error);
// Starts a message unless the last has this role, since many templates want roles to alternate.
bool history_speak(history *self, const char *role, brisk_error *error);
// Starts the message that answers a call.
bool history_answer_call(history *self, const field *call_id);

// These two add to the last message, with a line break between two texts.
bool history_add_text(history *self, const field *text);
bool history_add_image(history *self, const field *source);

// These two are the assistant's. arguments is an object or its JSON text.
bool history_add_reasoning(history *self, const field *text);
bool history_add_call(history *self, const field *id, const char *name, const field *arguments);

// Completes the last message if all is `valid` so far, and frees what the history holds.
bool history_finish(history *self, bool valid, brisk_error *error);
