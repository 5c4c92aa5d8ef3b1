// POST /v1/messages and /v1/messages/count_tokens: all of a request but its messages.
#include "server/anthropic.h"

// ---- Tools ----

// The other types are run by Anthropic, or have schemas that only its models know.
static bool read_tool(conversation *self, const field *tool) {
    const char *type = "custom";
    if (!field_expect(tool, json_type_object) || !field_string(field_member(tool, "type"), &type))
        return false;
    if (strcmp(type, "custom") != 0) {
        conversation_note(self, "tools[%zu] was skipped: the type '%.40s' is not supported",
                          tool->index, type);
        return true;
    }
    return conversation_add_tool(self, &(tool_fields){
                                           .name = field_member(tool, "name"),
                                           .description = field_member(tool, "description"),
                                           .parameters = field_member(tool, "input_schema"),
                                           .strict = field_member(tool, "strict"),
                                       });
}

static bool read_tools(conversation *self, field tools) {
    for (size_t i = 0; i < field_count(&tools); i++) {
        field tool = field_item(&tools, i);
        if (!read_tool(self, &tool))
            return false;
    }
    return field_expect(&tools, json_type_array);
}

static bool read_tool_choice(conversation *self, field wish) {
    field type = field_member(&wish, "type"), name = field_member(&wish, "name");
    if (!field_expect(&wish, json_type_object) ||
        !field_bool(field_member(&wish, "disable_parallel_tool_use"), &self->rules.single_call))
        return false;
    if (field_equals(&type, "tool"))
        return conversation_force_tool(self, &name);
    if (field_equals(&type, "any"))
        self->rules.choice = TOOLS_REQUIRED;
    else if (field_equals(&type, "none"))
        self->rules.choice = TOOLS_NONE;
    else if (wish.value && !field_equals(&type, "auto"))
        return field_fail(&type, "must be \"auto\", \"any\", \"tool\" or \"none\"");
    return true;
}

// ---- The form of the reply ----

// It is off unless asked for, since a client that did not ask takes the first block for the text.
static bool read_thinking(conversation *self, field thinking) {
    field type = field_member(&thinking, "type");
    const char *name = "disabled";
    return field_expect(&thinking, json_type_object) && (!thinking.value || field_require(&type)) &&
           field_string(type, &name) &&
           brisk_chat_set_variable(self->chat, "enable_thinking",
                                   strcmp(name, "disabled") == 0 ? "false" : "true", type.error);
}

static bool read_format(conversation *self, field format) {
    field type = field_member(&format, "type"), schema = field_member(&format, "schema");
    if (!format.value)
        return true;
    if (!field_equals(&type, "json_schema"))
        return field_fail(&type, "must be \"json_schema\"");
    return field_require(&schema) && conversation_set_schema(self, &schema, true);
}

// `output_format` is what the beta called it.
static bool read_output_config(conversation *self, const field *body) {
    field config = field_member(body, "output_config");
    field format = field_member(&config, "format"), effort = field_member(&config, "effort");
    return field_expect(&config, json_type_object) && conversation_set_effort(self, &effort) &&
           read_format(self, format.value ? format : field_member(body, "output_format"));
}

static bool read_conversation(conversation *self, const exchange *call, const field *body) {
    return conversation_init(self, body->error) && anthropic_read_history(call, body, self->chat) &&
           read_tools(self, field_member(body, "tools")) &&
           read_tool_choice(self, field_member(body, "tool_choice")) &&
           read_output_config(self, body) && read_thinking(self, field_member(body, "thinking")) &&
           conversation_read_extensions(self, body);
}

// ---- Routes ----

static bool read_stop_sequences(field sequences, sampling *out) {
    return field_expect(&sequences, json_type_array) && sampling_add_stops(sequences, out);
}

// A template can only close a message, so the reply would silently be a new one.
static bool refuse_prefill(field messages) {
    field last = field_item(&messages, field_count(&messages) - 1);
    field role = field_member(&last, "role"), content = field_member(&last, "content");
    if (!field_equals(&role, "assistant") || field_length(&content) + field_count(&content) == 0)
        return true;
    return field_fail(&last, "is the assistant's, and cannot be continued; end with a user "
                             "message, and use 'output_config.format' to shape the reply");
}

static bool submit(const field *body, reply *answer) {
    answer->chosen.request.choices = 1;
    conversation talk;
    bool submitted = read_conversation(&talk, answer->call, body) &&
                     refuse_prefill(field_member(body, "messages")) &&
                     read_stop_sequences(field_member(body, "stop_sequences"), &answer->chosen) &&
                     conversation_submit(&talk, answer, body->error);
    conversation_free(&talk);
    return submitted;
}

bool anthropic_serve_messages(exchange *call, brisk_error *error) {
    static const dialect messages = {submit, anthropic_write_whole, anthropic_write_piece,
                                     anthropic_write_end, anthropic_write_failure};
    return reply_serve(call, &messages, error);
}

bool anthropic_serve_count(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    conversation talk;
    int32_t count = 0;
    bool counted = read_conversation(&talk, call, &body) &&
                   conversation_count_tokens(&talk, call->engine, &count, error);
    conversation_free(&talk);
    if (!counted)
        return false;
    buffer json = {0};
    buffer_printf(&json, "{\"input_tokens\":%d}", count);
    return http_reply_json(call, &json, error);
}
