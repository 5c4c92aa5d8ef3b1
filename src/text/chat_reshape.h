// Rewriting a conversation's tool calls and results for a template that cannot take them as they
// are.
#pragma once

#include "text/chat_render.h"

// Has the instructions describe the tools, and the generic syntax. False without memory.
bool chat_describe_tools(brisk_chat *chat, json_object *tools);

bool chat_needs_reshaping(const brisk_chat *chat, const chat_quirks *quirks);
// *view borrows from the chat. False without memory; free it whatever the result.
bool chat_reshape(const brisk_chat *chat, const chat_quirks *quirks, brisk_chat *view);
void chat_reshaped_free(brisk_chat *view);
