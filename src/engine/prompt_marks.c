// Templates rewrite turns in their own ways, so each mark is found by rendering a chat that could
// come next, and seeing where that parts from the prompt.
#include "engine/prompt_marks.h"

#include <stdlib.h>

enum {
    LEAST_SAVING = 32, // tokens; fewer are not worth the room of a checkpoint
    LEAST_SPACING = 2048,
    SPACING_WINDOWS = 8,
};

typedef struct probe {
    const chat_encoder *encoder;
    const brisk_chat *chat;
    const token_list *tokens;
    brisk_chat view; // with room for two more messages
    token_list scratch;
} probe;

size_t tokens_common_start(const token_list *a, const token_list *b) {
    size_t count = 0;
    while (count < MIN(a->count, b->count) && a->ids[count] == b->ids[count])
        count++;
    return count;
}

static void add_unlikely(brisk_chat *view, chat_role role) {
    static char unlikely[] = "\x01";
    view->messages[view->count++] =
        (chat_message){.role = role, .content = {.data = unlikely, .length = 1}};
}

static void keep_messages(probe *self, size_t kept) {
    memcpy(self->view.messages, self->chat->messages, kept * sizeof *self->view.messages);
    self->view.count = kept;
}

// It stops a token short, since other text could join with the last. 0 if the view cannot be
// rendered.
static int32_t view_parting(probe *self) {
    self->scratch.count = 0;
    brisk_error ignored;
    if (!prompt_pictures_encode(self->encoder->pictures, self->encoder->loaded, &self->view,
                                self->encoder->reuse, &self->scratch, &ignored))
        return 0;
    return MAX((int32_t)tokens_common_start(&self->scratch, self->tokens) - 1, 0);
}

// For the first `kept` messages, perhaps a reply, and then a question.
static int32_t parting(probe *self, size_t kept, bool replied) {
    keep_messages(self, kept);
    if (replied)
        add_unlikely(&self->view, CHAT_ASSISTANT);
    add_unlikely(&self->view, CHAT_USER);
    return view_parting(self);
}

// For another round of tool calls like the one that the chat ends with; 0 if it ends with none.
static int32_t next_round_parting(probe *self) {
    const chat_message *messages = self->chat->messages;
    size_t count = self->chat->count, results = count;
    while (results > 0 && messages[results - 1].role == CHAT_TOOL)
        results--;
    if (results == 0 || results == count)
        return 0;
    keep_messages(self, count);
    self->view.messages[self->view.count++] = messages[results - 1];
    self->view.messages[self->view.count++] = messages[results];
    return view_parting(self);
}

static void mark_chat(probe *self, mark_list *marks) {
    const chat_message *messages = self->chat->messages;
    size_t count = self->chat->count, first = 0, last = count;
    while (first < count && chat_is_instruction(&messages[first]))
        first++;
    while (last > first && messages[--last].role != CHAT_USER)
        continue;
    int32_t opening = parting(self, first, false);
    if (opening >= LEAST_SAVING)
        marks_add(marks, opening);
    int32_t question = last > first ? parting(self, last, false) : 0;
    if (question >= opening + LEAST_SAVING)
        marks_add(marks, question);
    int32_t next_turn = parting(self, count, true);
    marks_add(marks, next_turn);
    if (next_turn > MAX(opening, question)) // or else other chats would pass for it
        marks->next_turn = next_turn;
    marks_add(marks, next_round_parting(self));
}

mark_list prompt_marks_find(const chat_encoder *encoder, const brisk_chat *chat,
                            const token_list *tokens) {
    int64_t windows = (int64_t)SPACING_WINDOWS * encoder->loaded->forward.window;
    mark_list marks = {.spacing = (int32_t)MIN(MAX(windows, LEAST_SPACING), INT32_MAX / 2)};
    marks_add(&marks, (int32_t)tokens->count - 1); // the same prompt again
    if (!chat)
        return marks;
    probe trial = {encoder, chat, tokens, *chat};
    trial.view.messages = calloc(chat->count + 2, sizeof *trial.view.messages);
    if (trial.view.messages)
        mark_chat(&trial, &marks);
    free(trial.view.messages);
    free(trial.scratch.ids);
    return marks;
}
