// Rendering a conversation through a model's chat template, as transformers does.
// A chat_template is immutable, so any number of threads may render with it.
#pragma once

#include "store/store.h"
#include "text/prompt.h"
#include "text/tokenizer.h"

typedef struct chat_template chat_template;

// Finds the template in the model's files. A model with no template, or with one that does not
// parse, still opens, since raw prompts do not need it.
chat_template *chat_template_open(const store *files, const tokenizer *vocabulary,
                                  brisk_error *error);
void chat_template_close(chat_template *format);
// NULL if the model has none.
const char *chat_template_source(const chat_template *format);

// Appends the conversation and the opening of the assistant's next turn.
bool chat_template_render(const chat_template *format, const brisk_chat *chat, prompt *out,
                          brisk_error *error);
