// Parses a template, probes it, and renders a conversation with it, reshaped and cut short. The
// sections are the template, a JSON object of variables, and a line for each thing that is said.
#include <json-c/json.h>

#include "sections.h"
#include "text/chat_reshape.h"
#include "text/chat_turns.h"

// It starts the characters from U+4000 to U+4FFF, which have no case.
#define TRACED_BYTE '\xE4'

// The first letter says what the line is. Those that make no sense where they stand are refused.
static void add_line(brisk_chat *chat, const char *line) {
    static const char roles[] = "sduat", notes[] = "nir";
    const char *role = strchr(roles, line[0]), *note = strchr(notes, line[0]), *text = line + 1;
    brisk_error error = {0};
    bool added;
    if (role)
        added = brisk_chat_add(chat, chat_role_names[role - roles], text, strlen(text), &error);
    else if (note)
        added = brisk_chat_annotate(chat, chat_note_names[note - notes], text, &error);
    else if (line[0] == 'c' || line[0] == 'C')
        added = brisk_chat_add_tool_call(chat, line[0] == 'c' ? "1" : NULL, "find", text, &error);
    else if (line[0] == 'p')
        added = brisk_chat_add_image(chat, "", 0, &error);
    else
        added = brisk_chat_add_text(chat, text, strlen(text), &error);
    fuzz_explained(added, &error);
}

static brisk_chat *read_chat(text_view rest) {
    brisk_chat *chat = brisk_chat_new();
    char *json = take_section_text(&rest), *lines = take_section_text(&rest);
    json_object *variables = json_tokener_parse(json);
    if (json_object_is_type(variables, json_type_object)) {
        json_object_object_foreach(variables, name, given) {
            brisk_chat_set_variable(chat, name, json_object_to_json_string(given), NULL);
        }
    }
    for (char *left = lines, *line; (line = strsep(&left, "\n"));)
        if (*line)
            add_line(chat, line);
    if (chat->count == 0)
        add_line(chat, "u世界");
    chat->fits_replies = true;
    json_object_put(variables);
    free(json);
    free(lines);
    return chat;
}

static void check_spans(const prompt *rendered, const char *source) {
    bool can_write_it =
        strchr(source, TRACED_BYTE) || strstr(source, "\\u") || strstr(source, "\\U");
    size_t covered = 0;
    for (size_t i = 0; i < rendered->span_count; i++) {
        prompt_span span = rendered->spans[i];
        FUZZ_REQUIRE(span.start == covered && span.length > 0 && span.mark <= PROMPT_CONTENT);
        FUZZ_REQUIRE(span.mark == PROMPT_CONTENT || can_write_it ||
                     !memchr(rendered->text.data + span.start, TRACED_BYTE, span.length));
        covered += span.length;
    }
    FUZZ_REQUIRE(covered == rendered->text.length);
}

static void render(const chat_renderer *renderer, const brisk_chat *chat, const char *source) {
    brisk_chat view = {0};
    if (chat_needs_reshaping(chat, &renderer->quirks)) {
        FUZZ_REQUIRE(chat_reshape(chat, &renderer->quirks, &view));
        chat = &view;
    }
    prompt rendered = {0};
    brisk_error error = {0};
    if (fuzz_explained(chat_renderer_run(renderer, chat, &rendered, &error), &error))
        check_spans(&rendered, source);
    prompt_free(&rendered);
    chat_reshaped_free(&view);
}

static void use(jinja_template *parsed, const char *source, const brisk_chat *chat) {
    chat_renderer renderer = {
        .parsed = parsed,
        .special_tokens = json_tokener_parse("{\"bos_token\": \"<s>\", \"eos_token\": \"</s>\"}"),
        .quirks.calls = &generic_calls,
        .base_limits = {.steps = 50000, .bytes = 1 << 20, .output = 1 << 16},
    };
    // Probing is most of the time, and has nothing to find in a template that ignores these.
    if (strstr(source, "messages"))
        FUZZ_REQUIRE(chat_renderer_probe(&renderer, source, NULL));
    render(&renderer, chat, source);
    chat_turns turns;
    FUZZ_REQUIRE(chat_turns_init(&turns, chat, NULL));
    if (turns.cut_count > 0) {
        render(&renderer, chat_turns_after_cut(&turns, turns.cut_count - 1), source);
        render(&renderer, chat_turns_opening(&turns), source);
    }
    chat_turns_free(&turns);
    json_object_put(renderer.special_tokens);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    text_view rest = {(const char *)data, size};
    char *source = take_section_text(&rest);
    brisk_error error = {0};
    jinja_template *parsed = jinja_parse(source, strlen(source), &error);
    if (fuzz_explained(parsed, &error)) {
        brisk_chat *chat = read_chat(rest);
        use(parsed, source, chat);
        brisk_chat_free(chat);
    }
    jinja_free(parsed);
    free(source);
    return 0;
}
