// Turns a conversation into a template's variables, and renders it.
#include "text/chat_render.h"

#include <xxhash.h>

static value template_text(context *run, const char *text) {
    return value_string(string_borrow(run, text, PROMPT_TEMPLATE));
}

static value content_text(context *run, const char *text) {
    return value_string(string_borrow(run, text, PROMPT_CONTENT));
}

static void put(context *run, dict *fields, const char *key, value item) {
    dict_set(run, fields, template_text(run, key), item);
}

static value arguments_value(context *run, const chat_quirks *quirks, const chat_tool_call *call) {
    if (call->arguments && !quirks->arguments_as_text)
        return jinja_value_from_json(run, call->arguments);
    value text = content_text(run, call->arguments_text);
    if (!quirks->wraps_bad_arguments)
        return text;
    dict *wrapper = dict_new(run);
    put(run, wrapper, "arguments", text);
    return value_dict(wrapper);
}

// A hash, so that a call and its result agree, in this request and the next.
static value short_id(context *run, const char *id) {
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    enum { LENGTH = 9, BASE = sizeof digits - 1 };
    if (strlen(id) == LENGTH && strspn(id, digits) == LENGTH)
        return content_text(run, id);
    uint64_t hash = XXH3_64bits(id, strlen(id));
    string *made = string_new(run);
    for (int i = 0; i < LENGTH; i++, hash /= BASE)
        string_append_code(run, made, digits[hash % BASE], PROMPT_CONTENT);
    return value_string(made);
}

static value calls_value(context *run, const chat_quirks *quirks, const chat_message *message) {
    list *calls = list_new(run, LIST_PLAIN);
    for (size_t i = 0; i < message->call_count; i++) {
        const chat_tool_call *call = &message->calls[i];
        dict *function = dict_new(run);
        put(run, function, "name", content_text(run, call->name));
        put(run, function, "arguments", arguments_value(run, quirks, call));
        dict *fields = dict_new(run);
        if (quirks->short_call_ids)
            put(run, fields, "id", short_id(run, call->id ? call->id : ""));
        else if (call->id)
            put(run, fields, "id", content_text(run, call->id));
        put(run, fields, "type", template_text(run, "function"));
        put(run, fields, "function", value_dict(function));
        list_push(run, calls, value_dict(fields));
    }
    return value_list(calls);
}

// A turn's content on its way to becoming one string, or a list of parts.
typedef struct content {
    string *text; // since the last part
    list *parts;  // or NULL
} content;

static void add_text(context *run, content *out, const buffer *text, size_t start, size_t end) {
    string part = string_view(end ? text->data + start : NULL, end - start, PROMPT_CONTENT);
    if (out->text->length == 0)
        *out->text = part;
    else
        string_append(run, out->text, &part);
}

static void add_part(context *run, content *out, const char *type, string *text) {
    dict *fields = dict_new(run);
    put(run, fields, "type", template_text(run, type));
    if (text)
        put(run, fields, "text", value_string(text));
    list_push(run, out->parts, value_dict(fields));
}

static void add_image(context *run, content *out) {
    if (!out->parts) {
        string_append_text(run, out->text, CHAT_IMAGE_PLACEHOLDER "\n", PROMPT_TEMPLATE);
        return;
    }
    if (out->text->length > 0)
        add_part(run, out, "text", out->text);
    add_part(run, out, "image", NULL);
    out->text = string_new(run);
}

static void add_message(context *run, content *out, const chat_message *message) {
    if (out->text->length > 0 && message->content.length + message->image_count > 0)
        string_append_text(run, out->text, "\n\n", PROMPT_CONTENT);
    size_t start = 0;
    for (size_t i = 0; i < message->image_count; i++) {
        add_text(run, out, &message->content, start, message->images[i].place);
        add_image(run, out);
        start = message->images[i].place;
    }
    add_text(run, out, &message->content, start, message->content.length);
}

static value content_value(context *run, const chat_quirks *quirks, const chat_message *messages,
                           size_t count) {
    bool as_parts = quirks->text_as_parts, is_empty = true, has_calls = false;
    for (size_t i = 0; i < count; i++) {
        as_parts |= quirks->images_as_parts && messages[i].image_count > 0;
        is_empty &= messages[i].content.length + messages[i].image_count == 0;
        has_calls |= messages[i].call_count > 0;
    }
    if (quirks->calls_without_content && has_calls && is_empty)
        return value_none();
    content joined = {string_new(run), as_parts ? list_new(run, LIST_PLAIN) : NULL};
    for (size_t i = 0; i < count; i++)
        add_message(run, &joined, &messages[i]);
    if (!as_parts)
        return value_string(joined.text);
    if (joined.text->length > 0 || is_empty)
        add_part(run, &joined, "text", joined.text);
    return value_list(joined.parts);
}

// Neighbouring messages that the template sees as one.
typedef struct turn {
    chat_role role;
    size_t start;
    size_t end;
    const chat_message *main; // the one whose other fields are kept
} turn;

static size_t skip_instructions(const brisk_chat *chat, size_t index) {
    while (index < chat->count && chat_is_instruction(&chat->messages[index]))
        index++;
    return index;
}

static bool is_user_at(const brisk_chat *chat, size_t index) {
    return index < chat->count && chat->messages[index].role == CHAT_USER;
}

// Instructions never move, since that would change the start of the prompt and lose its cache.
static turn next_turn(const chat_quirks *quirks, const brisk_chat *chat, size_t start) {
    const chat_message *first = &chat->messages[start];
    turn next = {first->role, start, start + 1, first};
    if (chat_is_instruction(first)) {
        if (start == 0 ? quirks->folds_leading : quirks->folds_later) {
            next.role = CHAT_USER;
            next.end = skip_instructions(chat, start);
            if (is_user_at(chat, next.end))
                next.main = &chat->messages[next.end++];
        } else if (start == 0 && quirks->merges_leading) {
            next.end = skip_instructions(chat, start);
        }
    }
    // Instructions with no user turn after them join this one, so that roles still alternate.
    if (next.role == CHAT_USER && quirks->folds_later &&
        !is_user_at(chat, skip_instructions(chat, next.end)))
        next.end = skip_instructions(chat, next.end);
    if (next.role == CHAT_DEVELOPER && quirks->developer_is_system)
        next.role = CHAT_SYSTEM;
    return next;
}

static value after_reasoning(context *run, const chat_message *message) {
    content parts = {string_new(run), list_new(run, LIST_PLAIN)};
    dict *thought = dict_new(run);
    put(run, thought, "type", template_text(run, "thinking"));
    put(run, thought, "thinking", content_text(run, message->notes[CHAT_NOTE_REASONING]));
    list_push(run, parts.parts, value_dict(thought));
    add_message(run, &parts, message);
    add_part(run, &parts, "text", parts.text);
    return value_list(parts.parts);
}

static value turn_value(context *run, const chat_quirks *quirks, const brisk_chat *chat,
                        const turn *shown) {
    const chat_message *message = shown->main;
    dict *fields = dict_new(run);
    // gpt-oss reads the reasoning by this name, so transformers gives both.
    if (message->notes[CHAT_NOTE_REASONING])
        put(run, fields, "thinking", content_text(run, message->notes[CHAT_NOTE_REASONING]));
    put(run, fields, "role", template_text(run, chat_role_names[shown->role]));
    bool shows_reasoning = quirks->reasoning_as_part && chat->fits_replies &&
                           shown->role == CHAT_ASSISTANT && message->notes[CHAT_NOTE_REASONING];
    put(run, fields, "content",
        shows_reasoning
            ? after_reasoning(run, message)
            : content_value(run, quirks, chat->messages + shown->start, shown->end - shown->start));
    for (size_t note = 0; note < CHAT_NOTE_COUNT; note++)
        if (message->notes[note])
            put(run, fields, chat_note_names[note], content_text(run, message->notes[note]));
    const char *answered = message->notes[CHAT_NOTE_TOOL_CALL_ID];
    if (quirks->short_call_ids && shown->role == CHAT_TOOL)
        put(run, fields, "tool_call_id", short_id(run, answered ? answered : ""));
    if (message->call_count)
        put(run, fields, "tool_calls", calls_value(run, quirks, message));
    return value_dict(fields);
}

// Takes the results from `start` on into the turn, and gives the first message after them.
static size_t put_responses(context *run, dict *fields, const brisk_chat *chat, size_t start) {
    list *responses = list_new(run, LIST_PLAIN);
    for (; start < chat->count && chat->messages[start].role == CHAT_TOOL; start++) {
        const chat_message *result = &chat->messages[start];
        dict *response = dict_new(run);
        if (result->notes[CHAT_NOTE_NAME])
            put(run, response, "name", content_text(run, result->notes[CHAT_NOTE_NAME]));
        put(run, response, "response", content_value(run, &(chat_quirks){0}, result, 1));
        list_push(run, responses, value_dict(response));
    }
    put(run, fields, "tool_responses", value_list(responses));
    return start;
}

static value messages_value(context *run, const chat_quirks *quirks, const brisk_chat *chat) {
    list *messages = list_new(run, LIST_PLAIN);
    for (size_t start = 0; start < chat->count;) {
        turn shown = next_turn(quirks, chat, start);
        value fields = turn_value(run, quirks, chat, &shown);
        list_push(run, messages, fields);
        start = shown.end;
        if (quirks->results_with_calls && chat->fits_replies && shown.main->call_count > 0)
            start = put_responses(run, fields.entries, chat, start);
    }
    return value_list(messages);
}

typedef struct render_job {
    const chat_renderer *renderer;
    const brisk_chat *chat;
    size_t max_output;
    prompt *out;
} render_job;

static void render(context *run, void *data) {
    const render_job *job = data;
    const chat_renderer *renderer = job->renderer;
    // Lookups find the first entry of a name, so the caller's variables hide the defaults.
    dict *variables = jinja_value_from_json(run, job->chat->variables).entries;
    const dict_entry defaults[] = {
        {template_text(run, "messages"), messages_value(run, &renderer->quirks, job->chat)},
        {template_text(run, "add_generation_prompt"), value_boolean(true)},
        {template_text(run, "tools"), value_none()},
        {template_text(run, "documents"), value_none()},
    };
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        dict_add(run, variables, defaults[i].key, defaults[i].item);
    const dict *tokens = jinja_value_from_json(run, renderer->special_tokens).entries;
    for (size_t i = 0; i < tokens->count; i++) {
        tokens->pairs[i].item.text->mark = PROMPT_TEMPLATE;
        dict_add(run, variables, tokens->pairs[i].key, tokens->pairs[i].item);
    }
    const string *text = jinja_render(run, renderer->parsed, variables);
    if (text->length > job->max_output) {
        error_set(run->error, BRISK_INVALID_ARGUMENT, "it writes too much: over %zu MiB",
                  job->max_output >> 20);
        context_escape(run);
    }
    string_append_to_prompt(text, job->out);
}

static render_limits limits_for(render_limits base, const brisk_chat *chat) {
    static const render_limits per_byte = {.steps = 8, .bytes = 64, .output = 4};
    static const render_limits most = {.steps = 600000000, .bytes = 1 << 30, .output = 128 << 20};
    // gpt-oss's template goes over the later messages again for each call.
    enum { STEPS_PER_PAIR_OF_MESSAGES = 6 };
    size_t size = chat->byte_count;
    size_t rescanning = STEPS_PER_PAIR_OF_MESSAGES * chat->count * chat->count;
    return (render_limits){
        .steps = MIN(base.steps + per_byte.steps * size + rescanning, most.steps),
        .bytes = MIN(base.bytes + per_byte.bytes * size, most.bytes),
        .output = MIN(base.output + per_byte.output * size, most.output),
    };
}

bool chat_renderer_run(const chat_renderer *renderer, const brisk_chat *chat, prompt *out,
                       brisk_error *error) {
    render_limits limits = limits_for(renderer->base_limits, chat);
    context run;
    context_init(&run, limits.bytes, limits.steps);
    brisk_error failure;
    bool rendered =
        context_try(&run, render, &(render_job){renderer, chat, limits.output, out}, &failure);
    context_free(&run);
    if (rendered ? out->text.failed : failure.status == BRISK_OUT_OF_MEMORY)
        return error_no_memory(error);
    return rendered || error_field(error, "messages", "chat template: %s", failure.message);
}
