// From OpenAI's `messages`, `tools` and template arguments to a brisk_chat.
#pragma once

#include "server/http.h"
#include "server/json_read.h"

// The caller frees the result, which is NULL after an error.
brisk_chat *openai_read_chat(const exchange *call, const field *body);
