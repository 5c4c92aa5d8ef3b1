// Finding a conversation's cuts, and viewing what each leaves.
#include "text/chat_turns.h"

#include <stdlib.h>

// Goes from the end, to know whether a result is still to come when a user speaks.
static void find_turns(chat_turns *self, bool *starts_turn) {
    const chat_message *messages = self->whole->messages;
    bool result_follows = false;
    for (size_t i = self->whole->count; i-- > 0;) {
        if (messages[i].role == CHAT_TOOL || messages[i].role == CHAT_ASSISTANT)
            result_follows = messages[i].role == CHAT_TOOL;
        starts_turn[i] = messages[i].role == CHAT_USER && !result_follows;
    }
}

static void find_cuts(chat_turns *self, const bool *starts_turn) {
    const chat_message *messages = self->whole->messages;
    size_t count = self->whole->count;
    bool drops_something = false;
    for (size_t i = 0; i < count; i++) {
        if (starts_turn[i] && drops_something)
            self->last_turn_start = self->cuts[self->cut_count++] = i;
        drops_something |= !chat_is_instruction(&messages[i]);
    }
    size_t body = self->last_turn_start;
    while (body < count && messages[body].role != CHAT_ASSISTANT)
        body++;
    self->last_turn_body = body;
    for (size_t i = body + 1; i < count; i++)
        if (messages[i].role == CHAT_ASSISTANT && messages[i - 1].role == CHAT_TOOL)
            self->cuts[self->cut_count++] = i;
}

bool chat_turns_init(chat_turns *self, const brisk_chat *whole, brisk_error *error) {
    *self = (chat_turns){.whole = whole, .view = *whole};
    self->cuts = calloc(whole->count, sizeof *self->cuts);
    self->view.messages = calloc(whole->count + 1, sizeof *self->view.messages);
    bool *starts_turn = calloc(whole->count, sizeof *starts_turn);
    bool allocated = self->cuts && self->view.messages && starts_turn;
    if (allocated) {
        find_turns(self, starts_turn);
        find_cuts(self, starts_turn);
    }
    free(starts_turn);
    return allocated || error_no_memory(error);
}

void chat_turns_free(chat_turns *self) {
    free(self->cuts);
    free(self->view.messages);
}

const brisk_chat *chat_turns_after_cut(chat_turns *self, size_t cut) {
    self->view.count = 0;
    for (size_t i = 0; i < self->whole->count; i++) {
        const chat_message *message = &self->whole->messages[i];
        bool opens_last_turn = i >= self->last_turn_start && i < self->last_turn_body;
        if (i >= self->cuts[cut] || opens_last_turn || chat_is_instruction(message))
            self->view.messages[self->view.count++] = *message;
    }
    return &self->view;
}

const brisk_chat *chat_turns_opening(chat_turns *self) {
    static char unlikely[] = "\x01";
    size_t count = 0;
    for (; count < self->whole->count && chat_is_instruction(&self->whole->messages[count]);
         count++)
        self->view.messages[count] = self->whole->messages[count];
    self->view.messages[count] =
        (chat_message){.role = CHAT_USER, .content = {.data = unlikely, .length = 1}};
    self->view.count = count + 1;
    return &self->view;
}
