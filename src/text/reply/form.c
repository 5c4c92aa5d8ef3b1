// Working out a reply's form from the template, the chat and the request's rules.
#include "text/reply/form.h"

#include <stdlib.h>

#include "base/json_parse.h"
#include "text/chat_messages.h"
#include "text/chat_reshape.h"
#include "text/reply/grammar_rules.h"
#include "text/reply/harmony.h"

static bool check_choice(const reply_form *self, const reply_rules *rules, brisk_error *error) {
    if (rules->choice != TOOLS_REQUIRED)
        return true;
    if (rules->only_tool && !tool_list_find(&self->tools, rules->only_tool))
        return error_field(error, "tool_choice", "there is no tool \"%.60s\"; add it to tools",
                           rules->only_tool);
    return self->tools.count > 0 ||
           error_field(error, "tool_choice", "a tool call is required, but there are no tools");
}

// The prompt has the tools even when none may be called, so that the choice keeps the cache.
static bool tell_of_tools(const reply_form *self, const call_syntax *calls, brisk_chat *chat,
                          brisk_error *error) {
    chat->fits_replies = true;
    if (self->tools.count == 0)
        return true;
    if (calls == &generic_calls)
        return chat_describe_tools(chat, self->tools.shown) || error_no_memory(error);
    size_t length = 0;
    if (!json_text(self->tools.shown, JSON_C_TO_STRING_PLAIN, &length) ||
        !put_member(chat->variables, "tools", json_object_get(self->tools.shown)))
        return error_no_memory(error);
    chat->byte_count += length;
    return true;
}

static bool ends_with(const buffer *text, const char *marker) {
    size_t end = text->length, length = strlen(marker);
    while (end > 0 && is_blank(text->data[end - 1]))
        end--;
    return end >= length && memcmp(text->data + end - length, marker, length) == 0;
}

enum { ABRIDGED_MESSAGES = 4 };

// The index after the last message in this role, or 0.
static size_t end_of_last(const brisk_chat *chat, chat_role role) {
    size_t end = chat->count;
    while (end > 0 && chat->messages[end - 1].role != role)
        end--;
    return end;
}

// How a template opens the reply depends on variables, the instructions, the last question and
// whether a result came last, so the rest of the conversation need not be rendered.
static brisk_chat abridge(const brisk_chat *chat, chat_message kept[ABRIDGED_MESSAGES]) {
    brisk_chat view = *chat;
    view.messages = kept;
    view.count = 0;
    if (chat->count > 0 && chat_is_instruction(&chat->messages[0]))
        kept[view.count++] = chat->messages[0];
    size_t asked = end_of_last(chat, CHAT_USER), called = end_of_last(chat, CHAT_ASSISTANT);
    kept[view.count++] = asked ? chat->messages[asked - 1] : (chat_message){.role = CHAT_USER};
    if (called > asked && end_of_last(chat, CHAT_TOOL) == chat->count) {
        kept[view.count++] = chat->messages[called - 1];
        kept[view.count++] = chat->messages[chat->count - 1];
    }
    return view;
}

static void read_opening(reply_form *self, const buffer *text) {
    self->starts_in_reasoning = ends_with(text, self->reasoning->open);
    self->starts_in_answer = self->has_channels && ends_with(text, HARMONY_FINAL);
    const char *closed = self->has_channels ? HARMONY_THOUGHT_SKIPPED : self->reasoning->close;
    if (self->starts_in_answer || ends_with(text, closed))
        self->reasoning = NULL;
}

static bool find_reasoning(reply_form *self, const chat_template *format, const brisk_chat *chat,
                           brisk_error *error) {
    self->reasoning = chat_template_reasoning(format);
    if (!self->reasoning)
        return true;
    chat_message kept[ABRIDGED_MESSAGES];
    brisk_chat view = abridge(chat, kept);
    prompt rendered = {0};
    brisk_error failure = {0};
    // Other failures are left for the whole conversation to report.
    if (chat_template_render(format, &view, &rendered, &failure))
        read_opening(self, &rendered.text);
    prompt_free(&rendered);
    return failure.status != BRISK_OUT_OF_MEMORY || error_no_memory(error);
}

static void add_markers(reply_form *self, const char *first, const char *second) {
    self->markers[self->marker_count++] = first;
    if (second)
        self->markers[self->marker_count++] = second;
}

static void list_markers(reply_form *self) {
    const reasoning_syntax *reasoning = self->reasoning;
    if (self->has_channels) {
        add_markers(self, HARMONY_START, HARMONY_END);
        add_markers(self, HARMONY_CHANNEL, HARMONY_MESSAGE);
        add_markers(self, HARMONY_CONSTRAIN, NULL);
        return;
    }
    if (reasoning)
        add_markers(self, reasoning->token ? reasoning->token : reasoning->open, reasoning->close);
    if (self->calls)
        add_markers(self, self->calls->open, self->calls->close);
    if (self->calls && self->calls->body == BODY_NAMED)
        add_markers(self, MARK_CALL_ID, MARK_ARGUMENTS);
    if (self->calls && self->calls->body == BODY_MARKED)
        add_markers(self, MARK_STRING, NULL);
}

static bool form_init(reply_form *self, const chat_template *format, brisk_chat *chat,
                      const reply_rules *rules, brisk_error *error) {
    const call_syntax *calls = chat_template_calls(format);
    if (!tool_list_read(rules->tools, &self->tools, error) || !check_choice(self, rules, error) ||
        !tell_of_tools(self, calls, chat, error))
        return false;
    self->calls = self->tools.count > 0 && rules->choice != TOOLS_NONE ? calls : NULL;
    self->has_channels = calls->body == BODY_HARMONY;
    if (self->has_channels && !harmony_prepare(self, chat))
        return error_no_memory(error);
    if (!find_reasoning(self, format, chat, error))
        return false;
    self->single_call = rules->single_call || (rules->choice == TOOLS_REQUIRED && rules->only_tool);
    self->keeps_reasoning_in_text = rules->keeps_reasoning_in_text;
    self->answers_in_json = rules->schema != NULL;
    list_markers(self);
    return write_reply_grammar(self, rules, error);
}

reply_form *reply_form_new(const chat_template *format, brisk_chat *chat, const reply_rules *rules,
                           brisk_error *error) {
    reply_form *self = calloc(1, sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    if (form_init(self, format, chat, rules, error))
        return self;
    reply_form_free(self);
    return NULL;
}

void reply_form_free(reply_form *self) {
    if (!self)
        return;
    tool_list_free(&self->tools);
    buffer_free(&self->grammar);
    buffer_free(&self->relaxed);
    free(self);
}

const char *reply_form_grammar(const reply_form *self) {
    return self->grammar.data;
}

const char *reply_form_relaxed(const reply_form *self) {
    return self->relaxed.data;
}

const char *const *reply_form_markers(const reply_form *self, size_t *count) {
    *count = self->marker_count;
    return self->markers;
}
