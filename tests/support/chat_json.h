// Conversations, templates and prompts as JSON, for the drivers.
#pragma once

#include "text/chat.h"

bool chat_json_fill(brisk_chat *chat, json_object *request, brisk_error *error);
chat_template *chat_json_template(json_object *request, brisk_error *error);
json_object *chat_json_spans(const prompt *rendered);
// Gives each line of standard input, which is a request, to answer.
void chat_json_answer_lines(void (*answer)(json_object *request));
