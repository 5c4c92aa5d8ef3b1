// Reading a conversation in Anthropic's form.
#include "server/anthropic.h"
#include "server/history.h"

#define BILLING_LINE "x-anthropic-billing-header:"

// ---- What any message can show ----

static bool read_image(history *self, const field *block) {
    field source = field_member(block, "source"), type = field_member(&source, "type");
    bool is_url = field_equals(&type, "url");
    if (!is_url && !field_equals(&type, "base64"))
        return field_fail(&type, "must be \"base64\" or \"url\"");
    field image = field_member(&source, is_url ? "url" : "data");
    return history_add_image(self, &image);
}

static bool read_document(history *self, const field *block) {
    field source = field_member(block, "source"), type = field_member(&source, "type");
    field title = field_member(block, "title"), text = field_member(&source, "data");
    if (!field_equals(&type, "text"))
        return field_fail(&type, "must be \"text\"; send a PDF's text, or its pages as images");
    return (!title.value || history_add_text(self, &title)) && history_add_text(self, &text);
}

static bool read_shown_block(history *self, const field *block) {
    field type = field_member(block, "type"), text = field_member(block, "text");
    field tool_name = field_member(block, "tool_name");
    const char *name = "";
    if (!field_expect(block, json_type_object) || !field_require(&type) ||
        !field_string(type, &name))
        return false;
    if (strcmp(name, "text") == 0)
        return history_add_text(self, &text);
    if (strcmp(name, "image") == 0)
        return read_image(self, block);
    if (strcmp(name, "document") == 0)
        return read_document(self, block);
    if (strcmp(name, "tool_reference") == 0)
        return history_add_text(self, &tool_name);
    return field_fail(&type, "is '%.40s', which is not supported here", name);
}

static bool expect_content(const field *content) {
    return !content->value || field_is(content, json_type_string) ||
           field_is(content, json_type_array) ||
           field_fail(content, "must be a string or an array of blocks");
}

static bool read_shown(history *self, const field *content, size_t first) {
    if (field_is(content, json_type_string))
        return history_add_text(self, content);
    for (size_t i = first; i < field_count(content); i++) {
        field block = field_item(content, i);
        if (!read_shown_block(self, &block))
            return false;
    }
    return expect_content(content);
}

// ---- Messages ----

// Templates have no mark for a failed call, so the text says it.
static bool read_tool_result(history *self, const field *block) {
    static const char failure[] = "Error: ";
    field id = field_member(block, "tool_use_id"), content = field_member(block, "content");
    bool failed = false;
    return field_bool(field_member(block, "is_error"), &failed) && history_answer_call(self, &id) &&
           (!failed || brisk_chat_add_text(self->chat, failure, strlen(failure), block->error)) &&
           read_shown(self, &content, 0);
}

static bool read_tool_use(history *self, const field *block) {
    field id = field_member(block, "id"), name = field_member(block, "name");
    field input = field_member(block, "input");
    const char *name_text = "";
    return field_require(&id) && field_require(&name) && field_string(name, &name_text) &&
           history_add_call(self, &id, name_text, &input);
}

static bool read_block(history *self, const char *role, const field *block) {
    field type = field_member(block, "type"), thinking = field_member(block, "thinking");
    bool is_assistant = strcmp(role, "assistant") == 0;
    if (!is_assistant && field_equals(&type, "tool_result"))
        return read_tool_result(self, block);
    if (is_assistant && field_equals(&type, "tool_use"))
        return read_tool_use(self, block);
    if (is_assistant && field_equals(&type, "thinking"))
        return history_add_reasoning(self, &thinking);
    return history_speak(self, role, block->error) &&
           (field_equals(&type, "redacted_thinking") || read_shown_block(self, block));
}

static bool read_message(history *self, const field *message) {
    if (!field_is(message, json_type_object))
        return field_fail(message, "must be an object with a role and content");
    field role = field_member(message, "role"), content = field_member(message, "content");
    if (!field_equals(&role, "user") && !field_equals(&role, "assistant") &&
        !field_equals(&role, "system"))
        return field_fail(&role, "must be \"user\", \"assistant\" or \"system\"");
    const char *role_name = json_object_get_string(role.value);
    if (field_count(&content) == 0)
        return field_require(&content) && history_speak(self, role_name, role.error) &&
               read_shown(self, &content, 0);
    for (size_t i = 0; i < field_count(&content); i++) {
        field block = field_item(&content, i);
        if (!read_block(self, role_name, &block))
            return false;
    }
    return true;
}

// As a last message, it asks for a reply that starts with nothing, which any does.
static bool is_empty_reply(field message) {
    field role = field_member(&message, "role"), content = field_member(&message, "content");
    return field_equals(&role, "assistant") && field_length(&content) + field_count(&content) == 0;
}

static bool read_messages(history *self, field messages) {
    if (!field_require(&messages) || !field_expect(&messages, json_type_array))
        return false;
    size_t count = field_count(&messages);
    count -= count > 0 && is_empty_reply(field_item(&messages, count - 1));
    for (size_t i = 0; i < count; i++) {
        field message = field_item(&messages, i);
        if (!read_message(self, &message))
            return false;
    }
    return count > 0 || field_fail(&messages, "must hold at least one message");
}

// Claude Code's is for Anthropic's accounts, and differs each time, so nothing would be cached.
static bool is_billing_block(field block) {
    field text = field_member(&block, "text");
    return field_is(&text, json_type_string) &&
           strncmp(json_object_get_string(text.value), BILLING_LINE, strlen(BILLING_LINE)) == 0;
}

static bool read_system(history *self, field system) {
    size_t first = is_billing_block(field_item(&system, 0));
    if (field_length(&system) == 0 && field_count(&system) == first)
        return expect_content(&system);
    return history_speak(self, "system", system.error) && read_shown(self, &system, first);
}

bool anthropic_read_history(const exchange *call, const field *body, brisk_chat *chat) {
    history self = {.chat = chat, .fetcher.call = call};
    bool valid = read_system(&self, field_member(body, "system")) &&
                 read_messages(&self, field_member(body, "messages"));
    return history_finish(&self, valid, body->error);
}
