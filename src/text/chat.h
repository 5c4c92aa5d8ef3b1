// Rendering a conversation through a model's chat template, as transformers does.
// A chat_template is immutable, so any number of threads may render with it.
#pragma once

#include "store/store.h"
#include "text/chat_formats.h"
#include "text/prompt.h"
#include "text/reply/syntax.h"
#include "text/tokenizer.h"

typedef struct chat_template chat_template;

// Finds the template in the model's files. A model with no template, or with one that does not
// parse, still opens, since raw prompts do not need it. choice, if not NULL, is Jinja text or a
// format's name to use instead, and must parse.
chat_template *chat_template_open(const store *files, const tokenizer *vocabulary,
                                  const char *choice, brisk_error *error);
// From Jinja text, which is copied. source is NULL to fall back on ChatML. tool_source, if not
// NULL, renders the conversations that have tools. special_tokens is an object of strings, such as
// bos_token, which the template keeps a reference to.
chat_template *chat_template_new(const char *source, const char *tool_source,
                                 json_object *special_tokens, brisk_error *error);
// From a format whose source is not NULL. It fails if that does not parse.
chat_template *chat_template_from_format(const chat_format *chosen, json_object *special_tokens,
                                         brisk_error *error);
void chat_template_close(chat_template *format);
// NULL if the model has none.
const char *chat_template_source(const chat_template *format);
// The *count texts that end a reply in a named format, besides the model's end tokens.
const char *const *chat_template_stops(const chat_template *format, size_t *count);
// How the model writes calls when it is given tools.
const call_syntax *chat_template_calls(const chat_template *format);
// NULL if the template knows of no reasoning.
const reasoning_syntax *chat_template_reasoning(const chat_template *format);

// Appends the conversation and the opening of the assistant's next turn. Roles and tool calls
// are first reshaped where the template would otherwise refuse or drop them.
bool chat_template_render(const chat_template *format, const brisk_chat *chat, prompt *out,
                          brisk_error *error);
