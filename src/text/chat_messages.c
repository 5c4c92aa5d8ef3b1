// The brisk_chat functions, which collect a conversation.
#include "text/chat_messages.h"

#include <stdlib.h>

#include "base/json_parse.h"

enum { BYTES_PER_ITEM = 64 };

static const json_rules JSON_RULES = {.max_depth = 128, .max_values = 1 << 20, .lenient = true};

const char *const chat_role_names[] = {"system", "developer", "user", "assistant", "tool"};
const char *const chat_note_names[] = {"name", "tool_call_id", "reasoning_content"};

brisk_chat *brisk_chat_new(void) {
    brisk_chat *chat = calloc(1, sizeof *chat);
    if (chat && (chat->variables = json_object_new_object()))
        return chat;
    free(chat);
    return NULL;
}

static void tool_call_free(chat_tool_call *call) {
    free(call->id);
    free(call->name);
    free(call->arguments_text);
    json_object_put(call->arguments);
}

void brisk_chat_free(brisk_chat *chat) {
    if (!chat)
        return;
    for (size_t i = 0; i < chat->count; i++) {
        chat_message *message = &chat->messages[i];
        buffer_free(&message->content);
        for (size_t note = 0; note < CHAT_NOTE_COUNT; note++)
            free(message->notes[note]);
        for (size_t call = 0; call < message->call_count; call++)
            tool_call_free(&message->calls[call]);
        free(message->calls);
        for (size_t shown = 0; shown < message->image_count; shown++)
            buffer_free(&message->images[shown].file);
        free(message->images);
    }
    free(chat->messages);
    json_object_put(chat->variables);
    buffer_free(&chat->tool_instructions);
    free(chat);
}

static int find_name(const char *const *names, int count, const char *name) {
    for (int i = 0; name && i < count; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

bool brisk_chat_add(brisk_chat *chat, const char *role, const char *text, size_t length,
                    brisk_error *error) {
    // Templates build control tokens from the role, so it cannot be free text.
    int known = find_name(chat_role_names, CHAT_ROLE_COUNT, role);
    if (known < 0)
        return error_field(error, "messages",
                           "unknown role \"%.40s\"; use system, developer, user, assistant or tool",
                           role ? role : "");
    chat_message message = {.role = known};
    buffer_append(&message.content, text, text ? length : 0);
    if (message.content.failed || !ARRAY_RESERVE(chat->messages, chat->capacity, chat->count + 1)) {
        buffer_free(&message.content);
        return error_no_memory(error);
    }
    chat->messages[chat->count++] = message;
    chat->byte_count += message.content.length + BYTES_PER_ITEM;
    return true;
}

static chat_message *last_message(brisk_chat *chat, const char *addition, brisk_error *error) {
    if (chat->count > 0)
        return &chat->messages[chat->count - 1];
    error_field(error, "messages", "add a message before its %s", addition);
    return NULL;
}

bool brisk_chat_add_text(brisk_chat *chat, const char *text, size_t length, brisk_error *error) {
    chat_message *message = last_message(chat, "text", error);
    if (!message)
        return false;
    length = text ? length : 0;
    buffer_append(&message->content, text, length);
    chat->byte_count += length;
    return !message->content.failed || error_no_memory(error);
}

bool brisk_chat_add_image(brisk_chat *chat, const void *bytes, size_t length, brisk_error *error) {
    chat_message *message = last_message(chat, "image", error);
    if (!message)
        return false;
    chat_image added = {.place = message->content.length, .number = chat->image_count};
    buffer_append(&added.file, bytes, bytes ? length : 0);
    if (added.file.failed ||
        !ARRAY_RESERVE(message->images, message->image_capacity, message->image_count + 1)) {
        buffer_free(&added.file);
        return error_no_memory(error);
    }
    message->images[message->image_count++] = added;
    chat->image_count++;
    chat->byte_count += BYTES_PER_ITEM;
    return true;
}

bool brisk_chat_annotate(brisk_chat *chat, const char *key, const char *value, brisk_error *error) {
    int note = find_name(chat_note_names, CHAT_NOTE_COUNT, key);
    if (note < 0)
        return error_field(
            error, "messages",
            "a message has no \"%.40s\"; use name, tool_call_id or reasoning_content",
            key ? key : "");
    chat_message *message = last_message(chat, key, error);
    if (!message)
        return false;
    char *copy = value ? strdup(value) : NULL;
    if (value && !copy)
        return error_no_memory(error);
    char **slot = &message->notes[note];
    free(*slot);
    *slot = copy;
    chat->byte_count += value ? strlen(value) : 0;
    return true;
}

// Models do write broken calls, and one in the history must not fail every later turn. So this
// fails only if memory runs out.
static bool parse_arguments(chat_tool_call *call) {
    const char *text = call->arguments_text;
    json_object *parsed;
    brisk_error problem;
    if (!json_parse(text, strlen(text), JSON_RULES, &parsed, &problem))
        return problem.status != BRISK_OUT_OF_MEMORY;
    if (json_object_is_type(parsed, json_type_object))
        call->arguments = parsed;
    else
        json_object_put(parsed);
    return true;
}

bool brisk_chat_add_tool_call(brisk_chat *chat, const char *id, const char *name,
                              const char *arguments, brisk_error *error) {
    chat_message *message = chat->count ? &chat->messages[chat->count - 1] : NULL;
    if (!message || message->role != CHAT_ASSISTANT)
        return error_field(error, "messages", "only an assistant message can have tool calls");
    if (!name)
        return error_field(error, "messages", "a tool call needs a function name");
    if (!arguments || !*arguments)
        arguments = "{}";
    chat_tool_call call = {id ? strdup(id) : NULL, strdup(name), strdup(arguments), NULL};
    if ((id && !call.id) || !call.name || !call.arguments_text || !parse_arguments(&call) ||
        !ARRAY_RESERVE(message->calls, message->call_capacity, message->call_count + 1)) {
        tool_call_free(&call);
        return error_no_memory(error);
    }
    message->calls[message->call_count++] = call;
    chat->byte_count += (id ? strlen(id) : 0) + strlen(name) + strlen(arguments) + BYTES_PER_ITEM;
    return true;
}

bool brisk_chat_set_variable(brisk_chat *chat, const char *name, const char *json,
                             brisk_error *error) {
    if (!name || !json)
        return error_set(error, BRISK_INVALID_ARGUMENT, "a variable needs a name and JSON text");
    if (strcmp(name, "messages") == 0)
        return error_field(error, name, "\"messages\" is not a variable; add messages one by one");
    json_object *parsed;
    brisk_error problem;
    if (!json_parse(json, strlen(json), JSON_RULES, &parsed, &problem))
        return problem.status == BRISK_OUT_OF_MEMORY
                   ? error_no_memory(error)
                   : error_field(error, name, "\"%.60s\" is not valid JSON: %s", name,
                                 problem.message);
    if (json_object_object_add(chat->variables, name, parsed) != 0) {
        json_object_put(parsed);
        return error_no_memory(error);
    }
    chat->byte_count += strlen(name) + strlen(json);
    return true;
}
