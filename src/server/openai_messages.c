// Reading a conversation in OpenAI's form.
#include "server/openai_messages.h"

#include "server/history.h"

// `detail` is ignored, since the model decides how an image is scaled.
static bool read_part(const field *part, history *out) {
    if (!field_is(part, json_type_object))
        return field_fail(part, "must be an object such as {\"type\": \"text\", \"text\": ...}");
    field type = field_member(part, "type"), image = field_member(part, "image_url");
    const char *name = image.value ? "image_url" : "text";
    if (!field_string(type, &name))
        return false;
    field url = field_member(&image, "url"), text = field_member(part, name);
    if (strcmp(name, "image_url") == 0)
        return history_add_image(out, field_is(&image, json_type_object) ? &url : &image);
    if (strcmp(name, "text") != 0 && strcmp(name, "refusal") != 0)
        return field_fail(&type, "is '%.40s', but must be 'text' or 'image_url'", name);
    return history_add_text(out, &text);
}

static bool read_content(field content, history *out) {
    if (field_is(&content, json_type_string))
        return history_add_text(out, &content);
    if (content.value && !field_is(&content, json_type_array))
        return field_fail(&content, "must be a string or an array of parts");
    for (size_t i = 0; i < field_count(&content); i++) {
        field part = field_item(&content, i);
        if (!read_part(&part, out))
            return false;
    }
    return true;
}

static bool read_tool_call(const field *call, history *out) {
    field function = field_member(call, "function"), id = field_member(call, "id");
    field name = field_member(&function, "name"), arguments = field_member(&function, "arguments");
    const char *name_text = "";
    if (strcmp(out->role, "assistant") != 0)
        return field_fail(call, "can only be in an assistant message");
    return field_expect(call, json_type_object) && field_expect(&function, json_type_object) &&
           field_require(&name) && field_string(name, &name_text) &&
           history_add_call(out, &id, name_text, &arguments);
}

static bool read_tool_calls(field calls, history *out) {
    if (!field_expect(&calls, json_type_array))
        return false;
    for (size_t i = 0; i < field_count(&calls); i++) {
        field call = field_item(&calls, i);
        if (!read_tool_call(&call, out))
            return false;
    }
    return true;
}

static bool read_note(field at, brisk_chat *chat) {
    const char *value = NULL;
    return field_string(at, &value) &&
           (!value || brisk_chat_annotate(chat, at.key, value, at.error) || field_blame(&at));
}

static bool read_message(const field *message, history *out) {
    if (!field_is(message, json_type_object))
        return field_fail(message, "must be an object with a role and content");
    field role = field_member(message, "role"),
          reasoning = field_member(message, "reasoning_content");
    const char *role_name = "";
    return field_require(&role) && field_string(role, &role_name) &&
           (history_start(out, role_name, role.error) || field_blame(&role)) &&
           read_content(field_member(message, "content"), out) &&
           read_note(field_member(message, "name"), out->chat) &&
           read_note(field_member(message, "tool_call_id"), out->chat) &&
           (!reasoning.value || !field_equals(&role, "assistant") ||
            history_add_reasoning(out, &reasoning)) &&
           read_tool_calls(field_member(message, "tool_calls"), out);
}

static bool read_messages(field messages, const exchange *call, brisk_chat *chat) {
    if (!field_require(&messages) || !field_expect(&messages, json_type_array))
        return false;
    if (field_count(&messages) == 0)
        return field_fail(&messages, "must hold at least one message");
    history built = {.chat = chat, .fetcher.call = call};
    bool valid = true;
    for (size_t i = 0; valid && i < field_count(&messages); i++) {
        field message = field_item(&messages, i);
        valid = read_message(&message, &built);
    }
    return history_finish(&built, valid, messages.error);
}

static bool read_tool(const field *tool, conversation *out) {
    field type = field_member(tool, "type"), function = field_member(tool, "function");
    const char *kind = "function";
    if (!field_require(tool) || !field_expect(tool, json_type_object) || !field_string(type, &kind))
        return false;
    if (strcmp(kind, "function") != 0) {
        conversation_note(out, "tools[%zu] was left out: only function tools work, and it is %.40s",
                          tool->index, kind);
        return true;
    }
    return field_require(&function) && field_expect(&function, json_type_object) &&
           conversation_add_tool(out, &(tool_fields){field_member(&function, "name"),
                                                     field_member(&function, "description"),
                                                     field_member(&function, "parameters"),
                                                     field_member(&function, "strict")});
}

static bool read_tool_choice(field given, conversation *out) {
    field function = field_member(&given, "function"), name = field_member(&function, "name");
    if (function.value)
        return conversation_force_tool(out, &name);
    if (field_equals(&given, "none"))
        out->rules.choice = TOOLS_NONE;
    else if (field_equals(&given, "required") || field_equals(&given, "any"))
        out->rules.choice = TOOLS_REQUIRED;
    else if (given.value && !field_equals(&given, "auto"))
        return field_fail(&given, "must be \"auto\", \"none\", \"required\" or a function");
    return true;
}

static bool read_tools(const field *body, conversation *out) {
    field functions = field_member(body, "functions"), tools = field_member(body, "tools");
    if (functions.value)
        return field_fail(&functions, "is not supported; use 'tools'");
    bool parallel = true;
    if (!field_expect(&tools, json_type_array) ||
        !field_bool(field_member(body, "parallel_tool_calls"), &parallel))
        return false;
    out->rules.single_call = !parallel;
    for (size_t i = 0; i < field_count(&tools); i++) {
        field tool = field_item(&tools, i);
        if (!read_tool(&tool, out))
            return false;
    }
    return read_tool_choice(field_member(body, "tool_choice"), out);
}

static bool require_flag(field at, bool only_value) {
    bool value = only_value;
    return field_bool(at, &value) &&
           (value == only_value ||
            field_fail(&at, "supports only %s", only_value ? "true" : "false"));
}

static bool refuse_unsupported(const field *body) {
    static const char *const keys[] = {"audio", "web_search_options", "chat_template"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        field at = field_member(body, keys[i]);
        if (at.value)
            return field_fail(&at, "is not supported; leave it out");
    }
    return require_flag(field_member(body, "add_generation_prompt"), true) &&
           require_flag(field_member(body, "continue_final_message"), false);
}

bool openai_read_chat(const exchange *call, const field *body, conversation *out) {
    field effort = field_member(body, "reasoning_effort");
    return refuse_unsupported(body) &&
           read_messages(field_member(body, "messages"), call, out->chat) &&
           read_tools(body, out) && conversation_set_effort(out, &effort) &&
           conversation_read_extensions(out, body);
}
