// The user's own prompts, from the command line or from llm_bench's JSON Lines files.
#pragma once

#include "bench/media.h"

typedef struct user_prompt {
    name_list turns;
    media_list images; // of the first turn
    bool is_chat;      // it was given as a list, or has images
} user_prompt;

// A zeroed list is empty.
typedef struct user_prompts {
    user_prompt *items;
    size_t count;
    size_t capacity;
} user_prompts;

bool user_prompts_add(user_prompts *list, const char *text, brisk_error *error);
bool user_prompts_read(user_prompts *list, const char *path, brisk_error *error);
void user_prompts_free(user_prompts *list);
