// A model's chat templates: the usual one, and perhaps another for conversations with tools.
#include "text/chat.h"

#include <stdlib.h>

#include "base/log.h"
#include "text/chat_reshape.h"

// A template that runs away reaches one of these in about a second.
static const render_limits BASE_LIMITS = {.steps = 50000000, .bytes = 64 << 20, .output = 8 << 20};

typedef struct chat_variant {
    chat_renderer renderer;
    brisk_error failure; // why renderer.parsed is NULL
} chat_variant;

struct chat_template {
    char *source;
    json_object *special_tokens;
    chat_variant usual;
    chat_variant for_tools;
    bool has_tool_variant;
    const reasoning_syntax *reasoning;
    const char *stops[CHAT_FORMAT_MAX_STOPS];
};

static bool variant_init(chat_variant *variant, const char *source, json_object *special_tokens,
                         brisk_error *error) {
    variant->renderer = (chat_renderer){
        .parsed = jinja_parse(source, strlen(source), &variant->failure),
        .special_tokens = special_tokens,
        .quirks.calls = &generic_calls,
        .base_limits = BASE_LIMITS,
    };
    if (variant->renderer.parsed)
        return chat_renderer_probe(&variant->renderer, source, error);
    return variant->failure.status != BRISK_OUT_OF_MEMORY || error_no_memory(error);
}

static bool template_init(chat_template *format, const char *source, const char *tool_source,
                          brisk_error *error) {
    if (source && !(format->source = strdup(source)))
        return error_no_memory(error);
    if (!source) {
        log_warning("the model has no chat template, so chats use ChatML, which it may not know");
        chat_format fallback;
        if (!chat_format_choose("chatml", &fallback, error))
            return false;
        source = fallback.source;
        memcpy(format->stops, fallback.stops, sizeof format->stops);
    }
    format->has_tool_variant = tool_source != NULL;
    if (!variant_init(&format->usual, source, format->special_tokens, error) ||
        (tool_source &&
         !variant_init(&format->for_tools, tool_source, format->special_tokens, error)))
        return false;
    format->reasoning = reasoning_syntax_find(source, chat_template_calls(format));
    return true;
}

chat_template *chat_template_new(const char *source, const char *tool_source,
                                 json_object *special_tokens, brisk_error *error) {
    chat_template *format = calloc(1, sizeof *format);
    if (!format) {
        error_no_memory(error);
        return NULL;
    }
    format->special_tokens = json_object_get(special_tokens);
    if (template_init(format, source, tool_source, error))
        return format;
    chat_template_close(format);
    return NULL;
}

chat_template *chat_template_from_format(const chat_format *chosen, json_object *special_tokens,
                                         brisk_error *error) {
    chat_template *format = chat_template_new(chosen->source, NULL, special_tokens, error);
    if (!format)
        return NULL;
    memcpy(format->stops, chosen->stops, sizeof format->stops);
    if (format->usual.renderer.parsed)
        return format;
    error_field(error, "chat_template", "the given chat template does not parse: %s",
                format->usual.failure.message);
    chat_template_close(format);
    return NULL;
}

void chat_template_close(chat_template *format) {
    if (!format)
        return;
    jinja_free(format->usual.renderer.parsed);
    jinja_free(format->for_tools.renderer.parsed);
    json_object_put(format->special_tokens);
    free(format->source);
    free(format);
}

const char *chat_template_source(const chat_template *format) {
    return format->source;
}

const char *const *chat_template_stops(const chat_template *format, size_t *count) {
    *count = 0;
    while (*count < CHAT_FORMAT_MAX_STOPS && format->stops[*count])
        ++*count;
    return format->stops;
}

const call_syntax *chat_template_calls(const chat_template *format) {
    return (format->has_tool_variant ? &format->for_tools : &format->usual)->renderer.quirks.calls;
}

const reasoning_syntax *chat_template_reasoning(const chat_template *format) {
    return format->reasoning;
}

static bool render_reshaped(const chat_renderer *renderer, const brisk_chat *chat, prompt *out,
                            brisk_error *error) {
    brisk_chat view;
    bool rendered = chat_reshape(chat, &renderer->quirks, &view)
                        ? chat_renderer_run(renderer, &view, out, error)
                        : error_no_memory(error);
    chat_reshaped_free(&view);
    return rendered;
}

bool chat_template_render(const chat_template *format, const brisk_chat *chat, prompt *out,
                          brisk_error *error) {
    if (chat->count == 0)
        return error_field(error, "messages", "the conversation is empty; add a message");
    bool has_tools = json_object_object_get(chat->variables, "tools") != NULL;
    const chat_variant *variant =
        has_tools && format->has_tool_variant ? &format->for_tools : &format->usual;
    if (!variant->renderer.parsed)
        return error_set(error, BRISK_BAD_MODEL,
                         "the model's chat template does not parse (%s); send a raw prompt, or "
                         "use a copy of the model with a working template",
                         variant->failure.message);
    bool rendered = chat_needs_reshaping(chat, &variant->renderer.quirks)
                        ? render_reshaped(&variant->renderer, chat, out, error)
                        : chat_renderer_run(&variant->renderer, chat, out, error);
    if (rendered && chat->reply_opening)
        prompt_append(out, chat->reply_opening, strlen(chat->reply_opening), PROMPT_TEMPLATE);
    return rendered && (!out->text.failed || error_no_memory(error));
}
