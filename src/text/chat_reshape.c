// All that is written here becomes a message's content, so none of it can be a control token.
#include "text/chat_reshape.h"

#include <stdlib.h>

#include "base/json_parse.h"
#include "text/reply/harmony.h"
#include "text/reply/json_text.h"
#include "text/reply/tools.h"

// Without these words, small models call a tool whatever is asked, and again after its result.
// Results have no tags, since such models then write results of their own.
#define WHEN_TO_CALL                                                                               \
    "Most messages need no tool. Use one only if the user asks for what it does; "                 \
    "otherwise reply as usual, in plain words."
#define BEFORE_RESULT "Tool result:\n"
#define AFTER_RESULTS "\n\nNow answer in plain words if you can."

// As the generic grammar has it, so that what the model wrote comes back the same.
static void write_call(buffer *out, const char *name, const char *arguments) {
    buffer_printf(out, "%s\n{\"name\": \"", generic_calls.open);
    json_append_escaped(out, name, strlen(name));
    buffer_printf(out, "\", \"arguments\": %s}\n%s", arguments, generic_calls.close);
}

bool chat_describe_tools(brisk_chat *chat, json_object *tools) {
    buffer *out = &chat->tool_instructions;
    buffer_append_text(out, "You can use these tools:\n\n");
    for (size_t i = 0; i < item_count(tools); i++) {
        const char *described =
            json_text(member_of(json_object_array_get_idx(tools, i), "function"),
                      JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE, NULL);
        if (!described)
            return false;
        buffer_printf(out, "%s\n", described);
    }
    buffer_append_text(out, "\nTo use a tool, reply in exactly this form, once for each call:\n");
    write_call(out, "tool_name", "{\"parameter_name\": \"value\"}");
    buffer_append_text(out, "\n\n" WHEN_TO_CALL);
    json_object_object_del(chat->variables, "tools");
    chat->byte_count += out->length;
    return !out->failed;
}

static bool is_result(const brisk_chat *chat, size_t index) {
    return index < chat->count && chat->messages[index].role == CHAT_TOOL;
}

static bool involves_tools(const chat_message *message) {
    return message->role == CHAT_TOOL || message->call_count > 0;
}

static bool is_generic(const brisk_chat *chat, const chat_quirks *quirks) {
    return quirks->calls == &generic_calls || chat->tool_instructions.length > 0;
}

static bool is_harmony(const chat_quirks *quirks) {
    return quirks->calls->body == BODY_HARMONY;
}

static bool is_gemma(const chat_quirks *quirks) {
    return quirks->calls->body == BODY_MARKED;
}

bool chat_needs_reshaping(const brisk_chat *chat, const chat_quirks *quirks) {
    if (!chat->fits_replies)
        return false;
    if (is_harmony(quirks))
        return true;
    if (!is_generic(chat, quirks) && !is_gemma(quirks) && !quirks->one_call_a_turn &&
        !quirks->no_user_after_result)
        return false;
    for (size_t i = 0; i < chat->count; i++)
        if (involves_tools(&chat->messages[i]))
            return true;
    return chat->tool_instructions.length > 0;
}

// Takes a copy. The text may be NULL.
static void set_reasoning(chat_message *out, const char *text) {
    char *copy = text ? strdup(text) : NULL;
    out->content.failed |= text && !copy;
    free(out->notes[CHAT_NOTE_REASONING]);
    out->notes[CHAT_NOTE_REASONING] = copy;
}

// The view has room for it. It owns its reasoning, and its content and its list of images, both
// still empty.
static chat_message *add_like(brisk_chat *view, const chat_message *model) {
    chat_message *added = &view->messages[view->count++];
    *added = *model;
    added->content = (buffer){0};
    added->images = NULL;
    added->image_count = added->image_capacity = 0;
    added->notes[CHAT_NOTE_REASONING] = NULL;
    set_reasoning(added, model->notes[CHAT_NOTE_REASONING]);
    return added;
}

static void add_content(chat_message *out, const chat_message *from) {
    if (!ARRAY_RESERVE(out->images, out->image_capacity, out->image_count + from->image_count)) {
        out->content.failed = true;
        return;
    }
    for (size_t i = 0; i < from->image_count; i++) {
        out->images[out->image_count] = from->images[i];
        out->images[out->image_count++].place += out->content.length;
    }
    if (from->content.length > 0)
        buffer_append(&out->content, from->content.data, from->content.length);
}

static void separate(chat_message *out, const char *gap) {
    if (out->content.length > 0)
        buffer_append_text(&out->content, gap);
}

static void add_copy(brisk_chat *view, const chat_message *message) {
    add_content(add_like(view, message), message);
}

// ---- The generic syntax ----

static void add_as_text(chat_message *out, const chat_message *message) {
    if (message->role == CHAT_TOOL || message->content.length > 0)
        separate(out, "\n\n");
    if (message->role == CHAT_TOOL)
        buffer_append_text(&out->content, BEFORE_RESULT);
    add_content(out, message);
    for (size_t i = 0; i < message->call_count; i++) {
        separate(out, "\n");
        write_call(&out->content, message->calls[i].name, message->calls[i].arguments_text);
    }
}

static chat_role role_as_text(const chat_message *message) {
    return message->role == CHAT_TOOL ? CHAT_USER : message->role;
}

// Results are the user's words, and join their neighbours so that roles still alternate.
static void add_generic(brisk_chat *view, const brisk_chat *chat, size_t index) {
    const chat_message *message = &chat->messages[index];
    bool joins = index > 0 && role_as_text(message - 1) == role_as_text(message) &&
                 (involves_tools(message - 1) || involves_tools(message));
    if (!joins) {
        chat_message *added = add_like(
            view, message->role == CHAT_TOOL ? &(chat_message){.role = CHAT_USER} : message);
        added->call_count = 0;
    }
    chat_message *turn = &view->messages[view->count - 1];
    add_as_text(turn, message);
    bool ends_turn = index + 1 == chat->count || role_as_text(message + 1) != CHAT_USER;
    if (message->role == CHAT_TOOL && ends_turn)
        buffer_append_text(&turn->content, AFTER_RESULTS);
}

static void reshape_generic(const brisk_chat *chat, brisk_chat *view) {
    const buffer *instructions = &chat->tool_instructions;
    if (instructions->length > 0 && !chat_is_instruction(&chat->messages[0]))
        add_like(view, &(chat_message){.role = CHAT_SYSTEM});
    for (size_t i = 0; i < chat->count; i++)
        add_generic(view, chat, i);
    if (instructions->length > 0) {
        separate(&view->messages[0], "\n\n");
        buffer_append(&view->messages[0].content, instructions->data, instructions->length);
    }
}

// ---- A template's own syntax ----

enum { MAX_RESULTS_SEARCHED = 64 };

static bool answers(const chat_message *result, const chat_tool_call *call) {
    const char *id = result->notes[CHAT_NOTE_TOOL_CALL_ID];
    return id && call->id && strcmp(id, call->id) == 0;
}

// For templates that show no ids. The results stand `stride` apart.
static void pair_results(const chat_message *caller, chat_message *results, size_t count,
                         size_t stride) {
    for (size_t i = 0; i < MIN(count, caller->call_count); i++) {
        chat_message *result = &results[i * stride];
        for (size_t j = i; j < MIN(count, i + MAX_RESULTS_SEARCHED); j++)
            if (answers(&results[j * stride], &caller->calls[i])) {
                chat_message displaced = *result;
                *result = results[j * stride];
                results[j * stride] = displaced;
                break;
            }
        if (!result->notes[CHAT_NOTE_NAME])
            result->notes[CHAT_NOTE_NAME] = caller->calls[i].name;
    }
}

// Each call gets a turn, and its result after it. Gives the first message not used.
static size_t add_calls_singly(brisk_chat *view, const brisk_chat *chat, size_t index) {
    const chat_message *message = &chat->messages[index++];
    size_t first_turn = view->count, first_result = index;
    for (size_t i = 0; i < message->call_count; i++) {
        chat_message *added = add_like(view, i ? &(chat_message){.role = CHAT_ASSISTANT} : message);
        added->calls = &message->calls[i];
        added->call_count = 1;
        if (i == 0)
            add_content(added, message);
        if (is_result(chat, index))
            add_copy(view, &chat->messages[index++]);
    }
    pair_results(message, &view->messages[first_turn + 1], index - first_result, 2);
    return index;
}

static size_t add_calls_together(brisk_chat *view, const brisk_chat *chat, size_t index) {
    const chat_message *message = &chat->messages[index++];
    add_copy(view, message);
    size_t first = view->count;
    while (is_result(chat, index))
        add_copy(view, &chat->messages[index++]);
    pair_results(message, &view->messages[first], view->count - first, 1);
    return index;
}

static void move_text_to_reasoning(chat_message *message) {
    const char *thought = message->notes[CHAT_NOTE_REASONING];
    buffer joined = {0};
    buffer_printf(&joined, "%s%s%s", thought ? thought : "", thought && *thought ? "\n\n" : "",
                  message->content.data);
    set_reasoning(message, joined.data);
    buffer_truncate(&message->content, 0);
    message->content.failed |= joined.failed;
    buffer_free(&joined);
}

static void fit_reply(const brisk_chat *chat, const chat_quirks *quirks, chat_message *message) {
    char **thought = &message->notes[CHAT_NOTE_REASONING];
    buffer *text = &message->content;
    if (is_harmony(quirks) && text->length > 0)
        buffer_truncate(text, harmony_remove_headers(text->data, text->length));
    if (is_harmony(quirks) && *thought)
        (*thought)[harmony_remove_headers(*thought, strlen(*thought))] = '\0';
    if (message->call_count == 0)
        return;
    if (quirks->no_text_with_calls && text->length > 0)
        move_text_to_reasoning(message);
    // As the prompt had it when the call was made.
    if (chat->reply_opening && !*thought && text->length == 0)
        set_reasoning(message, HARMONY_NO_THOUGHT);
}

static void reshape_native(const brisk_chat *chat, const chat_quirks *quirks, brisk_chat *view) {
    for (size_t i = 0; i < chat->count;) {
        const chat_message *message = &chat->messages[i];
        if (quirks->one_call_a_turn && message->call_count > 1)
            i = add_calls_singly(view, chat, i);
        else if (is_gemma(quirks) && message->call_count > 0)
            i = add_calls_together(view, chat, i);
        else if (quirks->no_user_after_result && message->role == CHAT_USER &&
                 is_result(view, view->count - 1))
            add_as_text(&view->messages[view->count - 1], &chat->messages[i++]);
        else
            add_copy(view, &chat->messages[i++]);
    }
    for (size_t i = 0; i < view->count; i++)
        if (view->messages[i].role == CHAT_ASSISTANT && view->messages[i].image_count == 0)
            fit_reply(chat, quirks, &view->messages[i]);
}

bool chat_reshape(const brisk_chat *chat, const chat_quirks *quirks, brisk_chat *view) {
    size_t most = chat->count + 1;
    for (size_t i = 0; i < chat->count; i++)
        most += chat->messages[i].call_count;
    *view = *chat;
    view->count = 0;
    if (!(view->messages = calloc(most, sizeof *view->messages)))
        return false;
    if (is_generic(chat, quirks))
        reshape_generic(chat, view);
    else
        reshape_native(chat, quirks, view);
    for (size_t i = 0; i < view->count; i++)
        if (view->messages[i].content.failed)
            return false;
    return true;
}

void chat_reshaped_free(brisk_chat *view) {
    for (size_t i = 0; i < view->count; i++) {
        buffer_free(&view->messages[i].content);
        free(view->messages[i].images);
        free(view->messages[i].notes[CHAT_NOTE_REASONING]);
    }
    free(view->messages);
}
