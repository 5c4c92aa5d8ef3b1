#include "server/history.h"

static bool keep_reasoning(history *self, brisk_error *error) {
    buffer *text = &self->reasoning;
    bool kept = text->failed
                    ? error_no_memory(error)
                    : text->length == 0 ||
                          brisk_chat_annotate(self->chat, "reasoning_content", text->data, error);
    buffer_truncate(text, 0);
    return kept;
}

bool history_start(history *self, const char *role, brisk_error *error) {
    self->role = role;
    self->after_text = false;
    return keep_reasoning(self, error) && brisk_chat_add(self->chat, role, "", 0, error);
}

bool history_speak(history *self, const char *role, brisk_error *error) {
    return (self->role && strcmp(self->role, role) == 0) || history_start(self, role, error);
}

bool history_answer_call(history *self, const field *call_id) {
    const char *id = "";
    return field_require(call_id) && field_string(*call_id, &id) &&
           history_start(self, "tool", call_id->error) &&
           brisk_chat_annotate(self->chat, "tool_call_id", id, call_id->error);
}

bool history_add_text(history *self, const field *text) {
    if (!field_require(text) || !field_expect(text, json_type_string))
        return false;
    if (field_length(text) == 0)
        return true;
    bool needs_break = self->after_text;
    self->after_text = true;
    return (!needs_break || brisk_chat_add_text(self->chat, "\n", 1, text->error)) &&
           brisk_chat_add_text(self->chat, json_object_get_string(text->value), field_length(text),
                               text->error);
}

bool history_add_image(history *self, const field *source) {
    self->after_text = false;
    return image_source_add(source, &self->fetcher, self->chat);
}

// A NUL, which a model can write, would end the chat's note early. It is left out.
bool history_add_reasoning(history *self, const field *text) {
    if (!field_require(text) || !field_expect(text, json_type_string) ||
        !history_speak(self, "assistant", text->error))
        return false;
    if (self->reasoning.length > 0)
        buffer_append_char(&self->reasoning, '\n');
    const char *bytes = json_object_get_string(text->value);
    for (size_t at = 0; at < field_length(text); at += strlen(bytes + at) + 1)
        buffer_append_text(&self->reasoning, bytes + at);
    return true;
}

// With a space after each comma and colon, as models write it, so that the cache still holds it.
static void spell_arguments(const char *compact, buffer *out) {
    bool in_string = false;
    for (const char *at = compact; *at; at++) {
        buffer_append_char(out, *at);
        if (*at == '\\')
            buffer_append_char(out, *++at);
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && (*at == ',' || *at == ':'))
            buffer_append_char(out, ' ');
    }
}

// The chat will parse the text, and so hold values that the body's limits did not count.
static bool count_values(history *self, const field *arguments, const char *text) {
    return json_tally_add(&self->arguments, text, strlen(text), arguments->error) ||
           field_fail(arguments, "takes the calls %s", arguments->error->message);
}

static bool read_arguments(history *self, const field *arguments, buffer *out) {
    buffer compact = {0};
    const char *text = "{}";
    bool is_object = field_is(arguments, json_type_object);
    bool valid = is_object ? field_json(arguments, &compact)
                           : field_string(*arguments, &text) && count_values(self, arguments, text);
    if (valid && is_object)
        spell_arguments(compact.data, out);
    else if (valid)
        buffer_append_text(out, text);
    buffer_free(&compact);
    return valid && (!out->failed || error_no_memory(arguments->error));
}

bool history_add_call(history *self, const field *id, const char *name, const field *arguments) {
    const char *id_text = "";
    buffer json = {0};
    bool added = read_arguments(self, arguments, &json) && field_string(*id, &id_text) &&
                 history_speak(self, "assistant", id->error) &&
                 brisk_chat_add_tool_call(self->chat, id_text, name, json.data, id->error);
    buffer_free(&json);
    return added;
}

bool history_finish(history *self, bool valid, brisk_error *error) {
    valid = valid && keep_reasoning(self, error);
    buffer_free(&self->reasoning);
    return valid;
}
