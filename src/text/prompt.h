// A rendered prompt: one text, with marks on the bytes that came from the conversation.
#pragma once

#include "base/buffer.h"

// Each byte of an image's span stands for one token.
typedef enum prompt_mark { PROMPT_TEMPLATE, PROMPT_CONTENT, PROMPT_IMAGE } prompt_mark;

typedef struct prompt_span {
    size_t start;
    size_t length;
    prompt_mark mark;
} prompt_span;

// The spans are in order and cover the text. A zeroed prompt is empty.
typedef struct prompt {
    buffer text;
    prompt_span *spans;
    size_t span_count;
    size_t span_capacity;
    bool is_for_processor; // of a vision model, which in transformers adds BOS to a chat
} prompt;

// Sets text.failed when memory runs out.
void prompt_append(prompt *out, const char *text, size_t length, prompt_mark mark);
void prompt_append_image(prompt *out, size_t token_count);
void prompt_free(prompt *out);
