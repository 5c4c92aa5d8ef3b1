// From OpenAI's `messages`, `tools` and template arguments to a conversation.
#pragma once

#include "server/conversation.h"

bool openai_read_chat(const exchange *call, const field *body, conversation *out);
