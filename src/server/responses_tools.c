// A Responses request's tools. Templates know only functions with plain names, so a custom tool
// becomes a function of one string, and a namespace goes before its tools' names.
#include "base/json_parse.h"
#include "server/responses.h"

#define NAME_JOINT "__"
#define CUSTOM_PARAMETERS                                                                          \
    "{\"type\":\"object\",\"properties\":{\"input\":{\"type\":\"string\"}},"                       \
    "\"required\":[\"input\"],\"additionalProperties\":false}"

// ---- Names ----

// space may be NULL.
static bool join_name(const char *space, field name, buffer *out) {
    const char *text = "";
    if (!field_require(&name) || !field_string(name, &text))
        return false;
    buffer_printf(out, "%s%s%s", space ? space : "", space ? NAME_JOINT : "", text);
    return !out->failed || error_no_memory(name.error);
}

bool responses_read_tool_name(const field *naming, buffer *out) {
    const char *space = NULL;
    return field_string(field_member(naming, "namespace"), &space) &&
           join_name(space, field_member(naming, "name"), out);
}

// What follows the namespace in the name; NULL if the name is not in it.
static const char *name_within(field space, const char *name) {
    size_t length = field_length(&space);
    bool is_within = length > 0 &&
                     strncmp(name, json_object_get_string(space.value), length) == 0 &&
                     strncmp(name + length, NAME_JOINT, strlen(NAME_JOINT)) == 0;
    return is_within ? name + length + strlen(NAME_JOINT) : NULL;
}

static bool find_among(field tools, const char *wanted, declared_tool *out) {
    for (size_t i = 0; i < field_count(&tools); i++) {
        field tool = field_item(&tools, i);
        field type = field_member(&tool, "type"), name = field_member(&tool, "name");
        if (field_equals(&type, "namespace")) {
            const char *rest = name_within(name, wanted);
            if (rest && find_among(field_member(&tool, "tools"), rest, out)) {
                out->space = json_object_get_string(name.value);
                return true;
            }
        } else if (field_equals(&name, wanted)) {
            *out = (declared_tool){.name = wanted, .is_custom = field_equals(&type, "custom")};
            return true;
        }
    }
    return false;
}

declared_tool responses_find_tool(json_object *body, const char *called_name) {
    declared_tool found = {.name = called_name};
    find_among(field_member(&(field){.value = body}, "tools"), called_name, &found);
    return found;
}

// ---- Tools ----

// Gives the field other text, so that errors still name its place. Release its value afterwards.
static bool replace_text(field *at, const buffer *text) {
    at->value = text->failed ? NULL : json_object_new_string_len(text->data, (int)text->length);
    return at->value || error_no_memory(at->error);
}

// The model can only keep to a grammar that it is shown.
static bool describe_custom(conversation *self, const field *tool, const char *name, buffer *out) {
    field format = field_member(tool, "format");
    const char *description = "", *grammar = NULL;
    if (!field_string(field_member(tool, "description"), &description) ||
        !field_string(field_member(&format, "definition"), &grammar))
        return false;
    buffer_printf(out, "%s%sPut the whole text in `input`.", description, *description ? "\n" : "");
    if (grammar) {
        buffer_printf(out, " It must match this grammar:\n%s", grammar);
        conversation_note(self, "the grammar of the tool '%.64s' is shown but not enforced", name);
    }
    return true;
}

static bool add_custom(conversation *self, const field *tool, tool_fields fields) {
    buffer text = {0};
    fields.description.value = NULL;
    fields.parameters.value = json_parse_constant(CUSTOM_PARAMETERS);
    bool added = (fields.parameters.value || error_no_memory(tool->error)) &&
                 describe_custom(self, tool, json_object_get_string(fields.name.value), &text) &&
                 replace_text(&fields.description, &text) && conversation_add_tool(self, &fields);
    json_object_put(fields.description.value);
    json_object_put(fields.parameters.value);
    buffer_free(&text);
    return added;
}

static bool add_tool(conversation *self, const field *tool, const char *space, bool is_custom) {
    tool_fields fields = {
        .name = field_member(tool, "name"),
        .description = field_member(tool, "description"),
        .parameters = field_member(tool, "parameters"),
        .strict = field_member(tool, "strict"),
    };
    buffer name = {0};
    bool named = join_name(space, fields.name, &name) && replace_text(&fields.name, &name);
    buffer_free(&name);
    if (!named)
        return false;
    bool added = is_custom ? add_custom(self, tool, fields) : conversation_add_tool(self, &fields);
    json_object_put(fields.name.value);
    return added;
}

static bool read_tools(conversation *self, field tools, const char *space);

static bool read_tool(conversation *self, const field *tool, const char *space) {
    field type = field_member(tool, "type"), name = field_member(tool, "name");
    const char *kind = "";
    if (!field_expect(tool, json_type_object) || !field_require(&type) ||
        !field_string(type, &kind))
        return false;
    if (strcmp(kind, "function") == 0 || strcmp(kind, "custom") == 0)
        return add_tool(self, tool, space, strcmp(kind, "custom") == 0);
    if (strcmp(kind, "namespace") == 0 && !space)
        return field_require(&name) && field_string(name, &space) &&
               read_tools(self, field_member(tool, "tools"), space);
    conversation_note(self, "a tool was skipped: the type '%.40s' is not supported", kind);
    return true;
}

static bool read_tools(conversation *self, field tools, const char *space) {
    for (size_t i = 0; i < field_count(&tools); i++) {
        field tool = field_item(&tools, i);
        if (!read_tool(self, &tool, space))
            return false;
    }
    return field_expect(&tools, json_type_array);
}

// ---- The choice ----

static bool force_tool(conversation *self, const field *wish) {
    field type = field_member(wish, "type"), name = field_member(wish, "name");
    if (!field_equals(&type, "function") && !field_equals(&type, "custom"))
        return field_fail(&type, "must be \"function\" or \"custom\"; no other can be forced");
    return conversation_force_tool(self, &name);
}

static bool read_tool_choice(conversation *self, field wish) {
    if (field_is(&wish, json_type_object))
        return force_tool(self, &wish);
    if (field_equals(&wish, "required"))
        self->rules.choice = TOOLS_REQUIRED;
    else if (field_equals(&wish, "none"))
        self->rules.choice = TOOLS_NONE;
    else if (wish.value && !field_equals(&wish, "auto"))
        return field_fail(&wish, "must be \"auto\", \"none\", \"required\" or a tool");
    return true;
}

bool responses_read_tools(conversation *self, const field *body) {
    bool parallel = true;
    if (!field_bool(field_member(body, "parallel_tool_calls"), &parallel))
        return false;
    self->rules.single_call = !parallel;
    return read_tools(self, field_member(body, "tools"), NULL) &&
           read_tool_choice(self, field_member(body, "tool_choice"));
}
