// From OpenAI's `messages`, `tools` and template arguments to a brisk_chat.
#pragma once

#include "server/json_read.h"

bool openai_read_chat(const field *body, brisk_chat *chat);
