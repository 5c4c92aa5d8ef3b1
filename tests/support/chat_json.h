// Conversations, templates and prompts as JSON, for the drivers.
#pragma once

#include "text/chat.h"

bool chat_json_fill(brisk_chat *chat, json_object *request, brisk_error *error);
chat_template *chat_json_template(json_object *request, brisk_error *error);
json_object *chat_json_spans(const prompt *rendered);
