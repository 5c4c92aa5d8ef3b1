// Renders conversations: one JSON request on each input line, one JSON reply on each output line.
// A request has "messages", perhaps "variables" (each as JSON text), and either "model", a path,
// perhaps with a named "format", or "template" with "special_tokens". A reply has "spans" of
// [mark, text], or "error".
#include <stdio.h>

#include "support/chat_json.h"

static void answer(json_object *request) {
    brisk_error error = {0};
    prompt rendered = {0};
    brisk_chat *chat = brisk_chat_new();
    chat_template *format = chat_json_template(request, &error);
    json_object *reply = json_object_new_object();
    if (format && chat_json_fill(chat, request, &error) &&
        chat_template_render(format, chat, &rendered, &error)) {
        json_object_object_add(reply, "spans", chat_json_spans(&rendered));
    } else {
        json_object_object_add(reply, "error", json_object_new_string(error.message));
        json_object_object_add(reply, "field", json_object_new_string(error.field));
    }
    puts(json_object_to_json_string(reply));
    fflush(stdout);
    json_object_put(reply);
    chat_template_close(format);
    brisk_chat_free(chat);
    prompt_free(&rendered);
}

int main(void) {
    chat_json_answer_lines(answer);
    return 0;
}
