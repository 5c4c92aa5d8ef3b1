// Reading a conversation that is given as a Responses request's items.
#include "server/history.h"
#include "server/responses.h"

static bool read_part(history *self, const field *part) {
    field type = field_member(part, "type"), image = field_member(part, "image_url");
    field text = field_member(part, field_equals(&type, "refusal") ? "refusal" : "text");
    if (!field_expect(part, json_type_object))
        return false;
    if (field_equals(&type, "input_image"))
        return history_add_image(self, &image);
    if (field_equals(&type, "input_text") || field_equals(&type, "output_text") ||
        field_equals(&type, "text") || field_equals(&type, "refusal"))
        return history_add_text(self, &text);
    return field_fail(&type, "must be \"input_text\", \"output_text\" or \"input_image\"");
}

static bool read_content(history *self, field content) {
    if (field_is(&content, json_type_string))
        return history_add_text(self, &content);
    if (content.value && !field_is(&content, json_type_array))
        return field_fail(&content, "must be a string or an array of parts");
    for (size_t i = 0; i < field_count(&content); i++) {
        field part = field_item(&content, i);
        if (!read_part(self, &part))
            return false;
    }
    return true;
}

static bool read_message(history *self, const field *item) {
    static const char *const roles[] = {"user", "assistant", "system", "developer"};
    field role = field_member(item, "role");
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (field_equals(&role, roles[i]))
            return history_speak(self, roles[i], role.error) &&
                   read_content(self, field_member(item, "content"));
    return field_fail(&role, "must be \"user\", \"assistant\", \"system\" or \"developer\"");
}

// Some clients keep only the summary. What another server encrypted cannot be read.
static bool read_reasoning(history *self, const field *item) {
    field parts = field_member(item, "content");
    if (field_count(&parts) == 0)
        parts = field_member(item, "summary");
    for (size_t i = 0; i < field_count(&parts); i++) {
        field part = field_item(&parts, i), text = field_member(&part, "text");
        if (!history_add_reasoning(self, &text))
            return false;
    }
    return true;
}

static bool add_call(history *self, const field *item, const field *arguments) {
    field id = field_member(item, "call_id");
    buffer name = {0};
    bool added = field_require(&id) && responses_read_tool_name(item, &name) &&
                 history_add_call(self, &id, name.data, arguments);
    buffer_free(&name);
    return added;
}

static bool read_function_call(history *self, const field *item) {
    field arguments = field_member(item, "arguments");
    return add_call(self, item, &arguments);
}

// It goes back to the model as the function call that it was.
static bool read_custom_call(history *self, const field *item) {
    field input = field_member(item, "input");
    if (!field_require(&input) || !field_expect(&input, json_type_string))
        return false;
    field arguments = {.value = json_object_new_object(), .error = item->error};
    bool wrapped =
        arguments.value && json_put(arguments.value, "input", json_object_get(input.value));
    bool added = wrapped ? add_call(self, item, &arguments) : error_no_memory(item->error);
    json_object_put(arguments.value);
    return added;
}

static bool read_call_output(history *self, const field *item) {
    field id = field_member(item, "call_id");
    return history_answer_call(self, &id) && read_content(self, field_member(item, "output"));
}

static bool refuse_reference(history *self, const field *item) {
    (void)self;
    return field_fail(item, "refers to a stored item, but brisk stores none; send the item "
                            "itself, as clients do when 'store' is false");
}

static const struct {
    const char *type;
    bool (*read)(history *self, const field *item);
} item_readers[] = {
    {"message", read_message},
    {"reasoning", read_reasoning},
    {"function_call", read_function_call},
    {"function_call_output", read_call_output},
    {"custom_tool_call", read_custom_call},
    {"custom_tool_call_output", read_call_output},
    {"item_reference", refuse_reference},
};

static bool read_item(history *self, const field *item) {
    field type = field_member(item, "type");
    const char *name = "message";
    if (!field_require(item) || !field_expect(item, json_type_object) || !field_string(type, &name))
        return false;
    for (size_t i = 0; i < COUNT_OF(item_readers); i++)
        if (strcmp(name, item_readers[i].type) == 0)
            return item_readers[i].read(self, item);
    return field_fail(&type, "is '%.40s', which is not supported", name);
}

static bool read_input(history *self, field input) {
    if (field_is(&input, json_type_string))
        return history_speak(self, "user", input.error) && history_add_text(self, &input);
    if (input.value && !field_is(&input, json_type_array))
        return field_fail(&input, "must be a string or an array of items");
    for (size_t i = 0; i < field_count(&input); i++) {
        field item = field_item(&input, i);
        if (!read_item(self, &item))
            return false;
    }
    return self->role || field_fail(&input, "must hold at least one message");
}

static bool read_instructions(history *self, field text) {
    if (field_length(&text) == 0)
        return field_expect(&text, json_type_string);
    return history_speak(self, "system", text.error) && history_add_text(self, &text);
}

bool responses_read_history(const exchange *call, const field *body, brisk_chat *chat) {
    history self = {.chat = chat, .fetcher.call = call};
    bool valid = read_instructions(&self, field_member(body, "instructions")) &&
                 read_input(&self, field_member(body, "input"));
    return history_finish(&self, valid, body->error);
}
