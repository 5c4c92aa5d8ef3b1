// Gathering a conversation's rules, and turning it into a request.
#include "server/conversation.h"

#include <json-c/json_object_iterator.h>
#include <stdarg.h>
#include <stdio.h>

#include "engine/engine.h"
#include "server/json_write.h"

enum { MAX_TOOLS = 1024, MAX_TOOL_NAME_BYTES = 256 };

bool conversation_init(conversation *self, brisk_error *error) {
    *self = (conversation){.chat = brisk_chat_new()};
    return self->chat || error_no_memory(error);
}

void conversation_free(conversation *self) {
    brisk_chat_free(self->chat);
    json_object_put(self->rules.tools);
    json_object_put(self->tool_names);
    json_object_put(self->rules.schema);
    buffer_free(&self->notes);
}

void conversation_note(conversation *self, const char *format, ...) {
    char note[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    buffer_append_text(&self->notes, self->notes.length > 0 ? "," : "");
    json_write_text(&self->notes, note);
}

// ---- Tools ----

static bool put_field(json_object *object, const char *key, const field *given) {
    return !given->value || json_put(object, key, json_object_get(given->value));
}

static json_object *describe_tool(const tool_fields *tool) {
    json_object *whole = json_object_new_object(), *function = json_object_new_object();
    bool made = whole && function && put_field(function, "name", &tool->name) &&
                put_field(function, "description", &tool->description) &&
                put_field(function, "parameters", &tool->parameters) &&
                put_field(function, "strict", &tool->strict) &&
                json_put(whole, "type", json_object_new_string("function")) &&
                json_put(whole, "function", json_object_get(function));
    json_object_put(function);
    if (made)
        return whole;
    json_object_put(whole);
    return NULL;
}

static size_t tool_count(const conversation *self) {
    return self->rules.tools ? json_object_array_length(self->rules.tools) : 0;
}

static bool has_tool(const conversation *self, const char *name) {
    return json_object_object_get(self->tool_names, name) != NULL;
}

bool conversation_add_tool(conversation *self, const tool_fields *tool) {
    const char *name = "";
    if (!field_require(&tool->name) || !field_string(tool->name, &name) ||
        !field_expect(&tool->description, json_type_string) ||
        !field_expect(&tool->parameters, json_type_object) ||
        !field_expect(&tool->strict, json_type_boolean))
        return false;
    if (!*name)
        return field_fail(&tool->name, "must not be empty");
    if (strlen(name) > MAX_TOOL_NAME_BYTES)
        return field_fail(&tool->name, "is over the limit of %d bytes", MAX_TOOL_NAME_BYTES);
    if (tool_count(self) == MAX_TOOLS)
        return field_fail(&tool->name, "is past the limit of %d tools", MAX_TOOLS);
    if (has_tool(self, name))
        return field_fail(&tool->name, "is '%.60s', which an earlier tool is called too", name);
    if (!self->rules.tools) {
        self->rules.tools = json_object_new_array();
        self->tool_names = json_object_new_object();
    }
    return (self->rules.tools && self->tool_names &&
            json_put(self->tool_names, name, json_object_get(tool->name.value)) &&
            json_append(self->rules.tools, describe_tool(tool))) ||
           error_no_memory(tool->name.error);
}

bool conversation_force_tool(conversation *self, const field *name) {
    self->rules.choice = TOOLS_REQUIRED;
    return field_require(name) && field_string(*name, &self->rules.only_tool) &&
           (has_tool(self, self->rules.only_tool) ||
            field_fail(name, "is '%.60s', which is not among the tools", self->rules.only_tool));
}

// ---- The answer ----

bool conversation_set_schema(conversation *self, const field *schema, bool strict) {
    json_object_put(self->rules.schema);
    self->rules.strict_schema = strict;
    return (self->rules.schema = response_format_schema(schema)) != NULL;
}

static bool set_variable(conversation *self, const char *name, const field *given) {
    if (!given->value)
        return true;
    buffer json = {0};
    bool set =
        field_json(given, &json) &&
        (brisk_chat_set_variable(self->chat, name, json.data, given->error) || field_blame(given));
    buffer_free(&json);
    return set;
}

bool conversation_set_effort(conversation *self, const field *effort) {
    return field_expect(effort, json_type_string) &&
           set_variable(self, "reasoning_effort", effort) &&
           (!effort->value || brisk_chat_set_variable(
                                  self->chat, "enable_thinking",
                                  field_equals(effort, "none") ? "false" : "true", effort->error));
}

bool conversation_read_extensions(conversation *self, const field *body) {
    field format = field_member(body, "reasoning_format");
    field arguments = field_member(body, "chat_template_kwargs");
    self->rules.keeps_reasoning_in_text |= field_equals(&format, "none");
    if (!field_is(&arguments, json_type_object))
        return field_expect(&arguments, json_type_object);
    struct json_object_iterator end = json_object_iter_end(arguments.value);
    for (struct json_object_iterator at = json_object_iter_begin(arguments.value);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        field variable = field_member(&arguments, json_object_iter_peek_name(&at));
        if (!set_variable(self, variable.key, &variable))
            return false;
    }
    return true;
}

// ---- The request ----

static reply_form *make_form(conversation *self, const brisk_engine *engine, brisk_error *error) {
    if (self->rules.choice != TOOLS_REQUIRED || tool_count(self) > 0)
        return reply_form_new(engine->loaded->chat, self->chat, &self->rules, error);
    error_field(error, "tool_choice", "'tool_choice' requires a call, but there are no tools");
    return NULL;
}

// A stop string could end a reply that looks whole and is not.
static bool follow_form(const reply_form *form, bool must_be_whole, brisk_request *request,
                        brisk_error *error) {
    request->json_schema = NULL;
    request->shown_tokens = reply_form_markers(form, &request->shown_token_count);
    if (!reply_form_grammar(form))
        return true;
    if (request->grammar)
        return error_field(error, "grammar",
                           "'grammar' cannot go with a schema, a strict tool or a required call");
    request->grammar = reply_form_grammar(form);
    request->ignore_stop = must_be_whole;
    return true;
}

bool conversation_submit(conversation *self, reply *answer, brisk_error *error) {
    reply_rules *rules = &self->rules;
    brisk_request request = answer->chosen.request;
    request.chat = self->chat;
    if (!rules->schema) {
        rules->schema = json_object_get(answer->chosen.format.schema);
        rules->strict_schema = answer->chosen.format.strict;
    }
    rules->keeps_reasoning_in_text |= request.grammar != NULL; // which leaves no room for any
    answer->form = make_form(self, answer->call->engine, error);
    bool must_be_whole = rules->schema || rules->choice == TOOLS_REQUIRED;
    if (!answer->form || !follow_form(answer->form, must_be_whole, &request, error))
        return false;
    if (reply_form_relaxed(answer->form))
        conversation_note(self, "not enforced: %s", reply_form_relaxed(answer->form));
    answer->warnings = self->notes;
    self->notes = (buffer){0};
    return answer->warnings.failed ? error_no_memory(error) : reply_submit(answer, &request, error);
}

static bool add_tools_to_chat(conversation *self, const brisk_engine *engine, brisk_error *error) {
    reply_form *form = make_form(self, engine, error);
    bool made = form != NULL;
    reply_form_free(form);
    return made;
}

char *conversation_render(conversation *self, const brisk_engine *engine, size_t *length,
                          brisk_error *error) {
    return add_tools_to_chat(self, engine, error)
               ? brisk_chat_render(engine, self->chat, length, error)
               : NULL;
}

bool conversation_count_tokens(conversation *self, const brisk_engine *engine, int32_t *count,
                               brisk_error *error) {
    if (!add_tools_to_chat(self, engine, error))
        return false;
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.chat = self->chat;
    request.slide = false;
    checked_request checked;
    bool fits = request_check(&engine->rules, &request, &checked, error);
    *count = fits ? (int32_t)checked.prompt.tokens.count : error->prompt_tokens;
    checked_request_free(&checked);
    return fits || error->status == BRISK_CONTEXT_EXCEEDED;
}
