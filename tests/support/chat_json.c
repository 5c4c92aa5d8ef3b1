// Reading the requests that tests/drivers/chat.c describes.
#include "support/chat_json.h"

#include <json-c/json_tokener.h>
#include <stdio.h>
#include <stdlib.h>

static json_object *member(json_object *json, const char *key) {
    return json ? json_object_object_get(json, key) : NULL;
}

static const char *text_of(json_object *json, const char *key) {
    return json_object_get_string(member(json, key));
}

static size_t length_of(json_object *array) {
    return array ? json_object_array_length(array) : 0;
}

static bool add_message(brisk_chat *chat, json_object *message, brisk_error *error) {
    static const char *const notes[] = {"name", "tool_call_id", "reasoning_content"};
    bool ok = brisk_chat_add(chat, text_of(message, "role"), text_of(message, "content"),
                             (size_t)json_object_get_string_len(member(message, "content")), error);
    for (size_t i = 0; ok && i < COUNT_OF(notes); i++)
        ok = brisk_chat_annotate(chat, notes[i], text_of(message, notes[i]), error);
    json_object *calls = member(message, "tool_calls");
    for (size_t i = 0; ok && i < length_of(calls); i++) {
        json_object *call = json_object_array_get_idx(calls, i);
        json_object *function = member(call, "function");
        ok = brisk_chat_add_tool_call(chat, text_of(call, "id"), text_of(function, "name"),
                                      text_of(function, "arguments"), error);
    }
    return ok;
}

bool chat_json_fill(brisk_chat *chat, json_object *request, brisk_error *error) {
    json_object *messages = member(request, "messages");
    for (size_t i = 0; i < length_of(messages); i++)
        if (!add_message(chat, json_object_array_get_idx(messages, i), error))
            return false;
    json_object *variables = member(request, "variables");
    for (size_t i = 0; i < length_of(variables); i++) {
        json_object *variable = json_object_array_get_idx(variables, i);
        if (!brisk_chat_set_variable(chat, text_of(variable, "name"), text_of(variable, "json"),
                                     error))
            return false;
    }
    return true;
}

chat_template *chat_json_template(json_object *request, brisk_error *error) {
    if (!member(request, "model"))
        return chat_template_new(text_of(request, "template"), NULL,
                                 member(request, "special_tokens"), error);
    store *files = store_open(text_of(request, "model"), error);
    tokenizer *vocabulary = files ? tokenizer_open(files, error) : NULL;
    chat_template *format =
        vocabulary ? chat_template_open(files, vocabulary, text_of(request, "format"), error)
                   : NULL;
    tokenizer_close(vocabulary);
    store_close(files);
    return format;
}

json_object *chat_json_spans(const prompt *rendered) {
    json_object *spans = json_object_new_array();
    for (size_t i = 0; i < rendered->span_count; i++) {
        prompt_span span = rendered->spans[i];
        json_object *pair = json_object_new_array();
        json_object_array_add(pair, json_object_new_int(span.mark));
        json_object_array_add(
            pair, json_object_new_string_len(rendered->text.data + span.start, (int)span.length));
        json_object_array_add(spans, pair);
    }
    return spans;
}

void chat_json_answer_lines(void (*answer)(json_object *request)) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_object *request = json_tokener_parse(line);
        answer(request);
        json_object_put(request);
    }
    free(line);
}
