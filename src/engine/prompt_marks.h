// Where later prompts are likely to part from this one, for a model that cannot resume anywhere.
#pragma once

#include "cache/marks.h"
#include "engine/prompt_pictures.h"

// What renders a chat as its request does.
typedef struct chat_encoder {
    const model *loaded;
    const prompt_pictures *pictures;
    const token_reuse *reuse;
} chat_encoder;

// `tokens` are those of the chat, which is NULL for a raw prompt. A mark that cannot be found,
// since the template refuses the chat that would show it or memory is short, is left out.
mark_list prompt_marks_find(const chat_encoder *encoder, const brisk_chat *chat,
                            const token_list *tokens);

size_t tokens_common_start(const token_list *a, const token_list *b);
