// Reading a conversation in OpenAI's form.
#include "server/openai_messages.h"

#include "server/image_source.h"

static bool add_text(const field *text, brisk_chat *chat) {
    return field_require(text) && field_expect(text, json_type_string) &&
           brisk_chat_add_text(chat, json_object_get_string(text->value), field_length(text),
                               text->error);
}

// `detail` is ignored, since the model decides how an image is scaled.
static bool add_image(const field *part, image_fetcher *fetcher, brisk_chat *chat) {
    field given = field_member(part, "image_url"), url = field_member(&given, "url");
    return image_source_add(field_is(&given, json_type_object) ? &url : &given, fetcher, chat);
}

// A line break goes between two texts. What surrounds an image is up to the chat template.
static bool read_part(const field *part, bool *after_text, image_fetcher *fetcher,
                      brisk_chat *chat) {
    if (!field_is(part, json_type_object))
        return field_fail(part, "must be an object such as {\"type\": \"text\", \"text\": ...}");
    field type = field_member(part, "type");
    const char *name = field_member(part, "image_url").value ? "image_url" : "text";
    if (!field_string(type, &name))
        return false;
    bool needs_break = *after_text;
    *after_text = strcmp(name, "image_url") != 0;
    if (!*after_text)
        return add_image(part, fetcher, chat);
    if (strcmp(name, "text") != 0 && strcmp(name, "refusal") != 0)
        return field_fail(&type, "is '%.40s', but must be 'text' or 'image_url'", name);
    field text = field_member(part, name);
    return (!needs_break || brisk_chat_add_text(chat, "\n", 1, part->error)) &&
           add_text(&text, chat);
}

static bool read_content(const field *content, image_fetcher *fetcher, brisk_chat *chat) {
    if (field_is(content, json_type_string))
        return add_text(content, chat);
    if (content->value && !field_is(content, json_type_array))
        return field_fail(content, "must be a string or an array of parts");
    bool after_text = false;
    for (size_t i = 0; i < field_count(content); i++) {
        field part = field_item(content, i);
        if (!read_part(&part, &after_text, fetcher, chat))
            return false;
    }
    return true;
}

static bool read_tool_call(const field *call, brisk_chat *chat) {
    field function = field_member(call, "function");
    field name_field = field_member(&function, "name");
    field arguments = field_member(&function, "arguments");
    const char *id = "";
    const char *name = "";
    const char *json = "{}";
    if (!field_expect(call, json_type_object) || !field_expect(&function, json_type_object) ||
        !field_require(&name_field) || !field_string(name_field, &name) ||
        !field_string(field_member(call, "id"), &id))
        return false;
    if (field_is(&arguments, json_type_object))
        json = field_json(&arguments);
    else if (!field_string(arguments, &json))
        return false;
    return json &&
           (brisk_chat_add_tool_call(chat, id, name, json, call->error) || field_blame(call));
}

static bool read_tool_calls(field calls, brisk_chat *chat) {
    if (!field_expect(&calls, json_type_array))
        return false;
    for (size_t i = 0; i < field_count(&calls); i++) {
        field call = field_item(&calls, i);
        if (!read_tool_call(&call, chat))
            return false;
    }
    return true;
}

static bool read_annotations(const field *message, brisk_chat *chat) {
    static const char *const keys[] = {"name", "tool_call_id", "reasoning_content"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        field at = field_member(message, keys[i]);
        const char *value = NULL;
        if (!field_string(at, &value))
            return false;
        if (value && !brisk_chat_annotate(chat, keys[i], value, at.error))
            return field_blame(&at);
    }
    return true;
}

static bool read_message(const field *message, image_fetcher *fetcher, brisk_chat *chat) {
    if (!field_is(message, json_type_object))
        return field_fail(message, "must be an object with a role and content");
    field role = field_member(message, "role");
    field content = field_member(message, "content");
    const char *role_name = "";
    return field_require(&role) && field_string(role, &role_name) &&
           (brisk_chat_add(chat, role_name, "", 0, role.error) || field_blame(&role)) &&
           read_content(&content, fetcher, chat) && read_annotations(message, chat) &&
           read_tool_calls(field_member(message, "tool_calls"), chat);
}

static bool read_messages(field messages, const exchange *call, brisk_chat *chat) {
    if (!field_require(&messages) || !field_expect(&messages, json_type_array))
        return false;
    if (field_count(&messages) == 0)
        return field_fail(&messages, "must hold at least one message");
    image_fetcher fetcher = {.call = call};
    for (size_t i = 0; i < field_count(&messages); i++) {
        field message = field_item(&messages, i);
        if (!read_message(&message, &fetcher, chat))
            return false;
    }
    return true;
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

static bool read_tool_choice(field choice, conversation *out) {
    field function = field_member(&choice, "function"), name = field_member(&function, "name");
    if (function.value)
        return conversation_force_tool(out, &name);
    if (field_equals(&choice, "none"))
        out->rules.choice = TOOLS_NONE;
    else if (field_equals(&choice, "required") || field_equals(&choice, "any"))
        out->rules.choice = TOOLS_REQUIRED;
    else if (choice.value && !field_equals(&choice, "auto"))
        return field_fail(&choice, "must be \"auto\", \"none\", \"required\" or a function");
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
