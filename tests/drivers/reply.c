// Reads replies: one JSON request on each input line, one JSON answer on each output line.
// A request has what the chat driver's has, "rules" as in reply_rules, and "replies", each a list
// of chunks. An answer has "error" and "field", or "syntax", "spans", "grammar", "relaxed",
// "markers" and, for each reply, its "parts" and those that it had before the end, "early".
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "support/chat_json.h"
#include "text/reply/tools.h"
#include "text/reply_form.h"

static json_object *new_text(const char *text) {
    return text ? json_object_new_string(text) : NULL;
}

static reply_rules read_rules(json_object *rules) {
    const char *choice = json_object_get_string(member_of(rules, "choice"));
    return (reply_rules){
        .tools = member_of(rules, "tools"),
        .choice = !choice                       ? TOOLS_AUTO
                  : strcmp(choice, "none") == 0 ? TOOLS_NONE
                                                : TOOLS_REQUIRED,
        .only_tool = json_object_get_string(member_of(rules, "only_tool")),
        .single_call = json_object_get_boolean(member_of(rules, "single_call")),
        .schema = member_of(rules, "schema"),
        .strict_schema = json_object_get_boolean(member_of(rules, "strict_schema")),
        .keeps_reasoning_in_text =
            json_object_get_boolean(member_of(rules, "keeps_reasoning_in_text")),
    };
}

// Each is [kind, name, text].
static json_object *describe_parts(const reply_parts *parts) {
    static const char *const kinds[] = {"text", "reasoning", "call"};
    json_object *list = json_object_new_array();
    for (const reply_part *part = parts->items; parts->count && part < parts->items + parts->count;
         part++) {
        json_object *described = json_object_new_array();
        json_object_array_add(described, new_text(part->cut_off ? "cut_off" : kinds[part->kind]));
        json_object_array_add(described, new_text(part->name));
        json_object_array_add(described,
                              json_object_new_string_len(part->text.data, (int)part->text.length));
        json_object_array_add(list, described);
    }
    return list;
}

static bool is_whole_utf8(const reply_parts *parts) {
    const buffer *last = parts->count ? &parts->items[parts->count - 1].text : NULL;
    return !last || utf8_valid_length(last->data, last->length) == last->length;
}

static json_object *read_reply(const reply_form *form, json_object *chunks) {
    reply_parser *parser = reply_parser_new(form);
    reply_parts parts = {0};
    for (size_t i = 0; i < item_count(chunks); i++) {
        json_object *chunk = json_object_array_get_idx(chunks, i);
        if (!reply_parser_push(parser, json_object_get_string(chunk),
                               (size_t)json_object_get_string_len(chunk), &parts) ||
            !is_whole_utf8(&parts))
            abort();
    }
    json_object *read = json_object_new_object();
    json_object_object_add(read, "early", describe_parts(&parts));
    if (!reply_parser_end(parser, &parts))
        abort();
    json_object_object_add(read, "parts", describe_parts(&parts));
    reply_parts_free(&parts);
    reply_parser_free(parser);
    return read;
}

static void describe_form(const reply_form *form, json_object *replies, json_object *out) {
    json_object *markers = json_object_new_array(), *read = json_object_new_array();
    size_t count;
    const char *const *listed = reply_form_markers(form, &count);
    for (size_t i = 0; i < count; i++)
        json_object_array_add(markers, new_text(listed[i]));
    for (size_t i = 0; i < item_count(replies); i++)
        json_object_array_add(read, read_reply(form, json_object_array_get_idx(replies, i)));
    json_object_object_add(out, "grammar", new_text(reply_form_grammar(form)));
    json_object_object_add(out, "relaxed", new_text(reply_form_relaxed(form)));
    json_object_object_add(out, "markers", markers);
    json_object_object_add(out, "replies", read);
}

static void answer(json_object *request) {
    brisk_error error = {0};
    prompt rendered = {0};
    reply_rules rules = read_rules(member_of(request, "rules"));
    brisk_chat *chat = brisk_chat_new();
    chat_template *format = chat_json_template(request, &error);
    reply_form *form = format && chat_json_fill(chat, request, &error)
                           ? reply_form_new(format, chat, &rules, &error)
                           : NULL;
    json_object *out = json_object_new_object();
    if (form && chat_template_render(format, chat, &rendered, &error)) {
        json_object_object_add(out, "syntax", new_text(chat_template_calls(format)->name));
        json_object_object_add(out, "spans", chat_json_spans(&rendered));
        describe_form(form, member_of(request, "replies"), out);
    } else {
        json_object_object_add(out, "error", new_text(error.message));
        json_object_object_add(out, "field", new_text(error.field));
    }
    puts(json_object_to_json_string(out));
    fflush(stdout);
    json_object_put(out);
    reply_form_free(form);
    chat_template_close(format);
    brisk_chat_free(chat);
    prompt_free(&rendered);
}

int main(void) {
    chat_json_answer_lines(answer);
    return 0;
}
