// Raw prompts: a string, or an array in which token ids and strings may be mixed.
#pragma once

#include "server/reply.h"

// Of the text that a reply gives back: prompts, or what tokens spell.
enum { MAX_ECHO_BYTES = 64 << 20 };

typedef struct token_ids {
    int32_t *ids; // the owner frees them
    size_t count;
    size_t capacity;
} token_ids;

// Appends the prompt's tokens. flags are brisk_tokenize's; only a string at the start gets BOS.
bool prompt_tokenize(const field *prompt, const brisk_engine *engine, unsigned flags,
                     token_ids *out);
// Appends the text of a prompt whose ids have been checked.
bool prompt_spell(const field *prompt, const brisk_engine *engine, buffer *out);

// `prompts` is one prompt, or a list of them if it is an array with no token id in it.
bool prompts_submit(const field *prompts, reply *answer);
// For a reply in which each choice repeats its prompt, and so many bytes beside it.
bool prompts_check_echo(const field *prompts, const reply *answer, size_t beside);
// The one that a choice continues.
field prompts_find(const field *prompts, const choice *part);
