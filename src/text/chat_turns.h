// The ways to shorten a conversation without breaking it.
//
// Whole turns go first, oldest first; a turn starts with a user's message. When only the last is
// left, its rounds of tool calls go, each call with its results. Instructions always stay.
#pragma once

#include "base/error.h"
#include "text/chat_messages.h"

typedef struct chat_turns {
    const brisk_chat *whole;
    size_t *cuts; // the first message that each keeps, ascending
    size_t cut_count;
    size_t last_turn_start; // its opening messages, up to the assistant's first, always stay
    size_t last_turn_body;
    brisk_chat view; // borrows the messages of the whole
} chat_turns;

// Free *self whatever the result.
bool chat_turns_init(chat_turns *self, const brisk_chat *whole, brisk_error *error);
void chat_turns_free(chat_turns *self);

// These two give a conversation that lasts until the next call.

// What is left by one of the cuts. A later one leaves less.
const brisk_chat *chat_turns_after_cut(chat_turns *self, size_t cut);
// The opening instructions, and a question that no conversation starts with.
const brisk_chat *chat_turns_opening(chat_turns *self);
