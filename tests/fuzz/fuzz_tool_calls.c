// Reads a reply in one of the formats: whole, a byte at a time, and in uneven pieces. The sections
// are four bytes of settings and then the reply; stop strings, a line each; and the tools, as JSON.
#include <json-c/json.h>

#include "base/utf8.h"
#include "grammar/grammar.h"
#include "sections.h"
#include "text/reply/form.h"
#include "text/reply_text.h"

enum { SETTINGS_SIZE = 4, MAX_STOPS = 8 };
enum {
    REQUIRES = 1,
    FORBIDS = 2,
    SINGLE = 4,
    KEEPS_REASONING = 8,
    HAS_SCHEMA = 16,
    NO_THOUGHT = 32
};

#define ARGUMENTS "{\"query\":\"probeAlpha\"}"

// What a template has to print to be taken for each.
static const char *const calls[][2] = {
    {"generic", ""},
    {"hermes", "<tool_call>{\"name\":\"find\",\"arguments\":" ARGUMENTS "}</tool_call>"},
    {"qwen-xml",
     "<tool_call><function=find><parameter=query>probeAlpha</parameter></function></tool_call>"},
    {"llama-3", "<|end_header_id|>{\"name\":\"find\",\"parameters\":" ARGUMENTS "}"},
    {"mistral-list", "[TOOL_CALLS][{\"name\":\"find\",\"arguments\":" ARGUMENTS},
    {"mistral-id", "[TOOL_CALLS]find[CALL_ID]call12345[ARGS]" ARGUMENTS},
    {"mistral", "[TOOL_CALLS]find[ARGS]" ARGUMENTS},
    {"gemma-4", "<|tool_call>call:find{query:<|\"|>probeAlpha<|\"|>}"},
    {"harmony", "to=functions.find"},
};
static const char *const endings[] = {
    "", "{# <think> #}", "<think>", "</think>", "{# [THINK] #}", "{# <|channel>thought #}",
};

static const chat_template *template_for(size_t call, size_t ending) {
    static chat_template *made[COUNT_OF(calls)][COUNT_OF(endings)];
    if (!made[call][ending]) {
        buffer source = {0};
        buffer_printf(&source, "probeGamma %s %s", calls[call][1], endings[ending]);
        json_object *tokens = json_object_new_object();
        made[call][ending] = chat_template_new(source.data, NULL, tokens, NULL);
        FUZZ_REQUIRE(strcmp(chat_template_calls(made[call][ending])->name, calls[call][0]) == 0);
        json_object_put(tokens);
        buffer_free(&source);
    }
    return made[call][ending];
}

typedef struct reply_case {
    const reply_form *form;
    text_view bytes;
    const char *stops[MAX_STOPS];
    size_t stop_count;
} reply_case;

typedef struct reading {
    buffer text;
    reply_parts parts;
} reading;

static bool is_utf8(const char *text, size_t length) {
    return utf8_valid_length(text, length) == length;
}

static bool same_text(const buffer *left, const buffer *right) {
    return left->length == right->length &&
           (left->length == 0 || memcmp(left->data, right->data, left->length) == 0);
}

static void parse_new_text(reply_parser *parser, reading *so_far, size_t start) {
    const char *text = so_far->text.data + start;
    size_t length = so_far->text.length - start, count = so_far->parts.count;
    size_t streamed = count ? so_far->parts.items[count - 1].text.length : 0;
    FUZZ_REQUIRE(is_utf8(text, length) && reply_parser_push(parser, text, length, &so_far->parts));
    for (size_t i = count - (count > 0); i < so_far->parts.count; i++, streamed = 0) {
        const buffer *grown = &so_far->parts.items[i].text;
        FUZZ_REQUIRE(grown->length >= streamed &&
                     is_utf8(grown->data + streamed, grown->length - streamed));
    }
}

// A piece has between 1 and `longest` bytes.
static reading read_reply(const reply_case *given, size_t longest) {
    reply_text *stream = reply_text_new(given->stops, given->stop_count);
    reply_parser *parser = reply_parser_new(given->form);
    reading out = {0};
    buffer_append_text(&out.text, "");
    for (size_t at = 0, size; at < given->bytes.length; at += size) {
        size = MIN(given->bytes.length - at, longest - (at * at / 3) % longest);
        size_t start = out.text.length;
        reply_text_push(stream, given->bytes.data + at, size, &out.text);
        parse_new_text(parser, &out, start);
    }
    size_t start = out.text.length;
    reply_text_flush(stream, &out.text);
    parse_new_text(parser, &out, start);
    FUZZ_REQUIRE(reply_parser_end(parser, &out.parts));
    reply_parser_free(parser);
    reply_text_free(stream);
    return out;
}

static void reading_free(reading *self) {
    buffer_free(&self->text);
    reply_parts_free(&self->parts);
}

static void require_same(const reading *whole, reading cut) {
    FUZZ_REQUIRE(same_text(&whole->text, &cut.text) && whole->parts.count == cut.parts.count);
    for (size_t i = 0; i < cut.parts.count; i++) {
        const reply_part *left = &whole->parts.items[i], *right = &cut.parts.items[i];
        FUZZ_REQUIRE(left->kind == right->kind && left->cut_off == right->cut_off &&
                     same_text(&left->text, &right->text));
        FUZZ_REQUIRE(!left->name || strcmp(left->name, right->name) == 0);
    }
    reading_free(&cut);
}

// The text ends before the stop string that ends first, and of those the longest.
static void check_stops(const reply_case *given, const buffer *text) {
    reply_case unstopped = {.form = given->form, .bytes = given->bytes};
    reading all = read_reply(&unstopped, SIZE_MAX);
    size_t start = all.text.length, end = SIZE_MAX;
    for (size_t i = 0; i < given->stop_count; i++) {
        size_t length = strlen(given->stops[i]);
        const char *found = memmem(all.text.data, all.text.length, given->stops[i], length);
        size_t at = found ? (size_t)(found - all.text.data) : 0;
        if (found && length > 0 && is_utf8(given->stops[i], length) &&
            (at + length < end || (at + length == end && at < start))) {
            start = at;
            end = at + length;
        }
    }
    buffer_truncate(&all.text, start);
    FUZZ_REQUIRE(same_text(text, &all.text));
    reading_free(&all);
}

// Gives the number of whole calls. Each can go back into a chat as an object.
static size_t check_calls(const reply_parts *parts) {
    size_t count = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const reply_part *part = &parts->items[i];
        FUZZ_REQUIRE((part->kind == PART_TOOL_CALL) == (part->name != NULL));
        FUZZ_REQUIRE(!part->name || (*part->name && is_utf8(part->name, strlen(part->name))));
        if (!part->name || part->cut_off)
            continue;
        json_tokener *reader = json_tokener_new_ex(128);
        json_tokener_set_flags(reader, JSON_TOKENER_STRICT);
        json_object *arguments =
            json_tokener_parse_ex(reader, part->text.data, (int)part->text.length + 1);
        FUZZ_REQUIRE(json_object_is_type(arguments, json_type_object));
        json_object_put(arguments);
        json_tokener_free(reader);
        count++;
    }
    return count;
}

static bool fits_grammar(const reply_form *form, const buffer *text) {
    const char *source = reply_form_grammar(form);
    brisk_error error = {0};
    grammar *rules = source ? grammar_parse(source, strlen(source), &error) : NULL;
    if (!source || !fuzz_explained(rules, &error))
        return false;
    matcher *place = matcher_new(rules);
    bool fits = matcher_advance(place, text->data, text->length) && matcher_can_end(place);
    matcher_free(place);
    grammar_free(rules);
    return fits;
}

static void check_reply(const reply_case *given, const reply_rules *rules) {
    reading whole = read_reply(given, SIZE_MAX);
    require_same(&whole, read_reply(given, 1));
    require_same(&whole, read_reply(given, 7));
    if (given->stop_count > 0)
        check_stops(given, &whole.text);
    size_t call_count = check_calls(&whole.parts);
    FUZZ_REQUIRE(call_count <= (rules->choice == TOOLS_NONE ? 0
                                : rules->single_call        ? 1
                                                            : SIZE_MAX));
    if (fits_grammar(given->form, &whole.text) && rules->choice == TOOLS_REQUIRED)
        FUZZ_REQUIRE(call_count > 0);
    reading_free(&whole);
}

static reply_form *new_form(const uint8_t *settings, const reply_rules *rules) {
    const chat_template *format =
        template_for(settings[0] % COUNT_OF(calls), settings[1] % COUNT_OF(endings));
    brisk_chat *chat = brisk_chat_new();
    brisk_error error = {0};
    FUZZ_REQUIRE(brisk_chat_add(chat, "user", "Go", 2, NULL));
    if (settings[2] & NO_THOUGHT)
        FUZZ_REQUIRE(brisk_chat_set_variable(chat, "enable_thinking", "false", NULL));
    reply_form *form = reply_form_new(format, chat, rules, &error);
    fuzz_explained(form, &error);
    brisk_chat_free(chat);
    return form;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < SETTINGS_SIZE)
        return 0;
    text_view rest = {(const char *)data + SETTINGS_SIZE, size - SETTINGS_SIZE};
    reply_case given = {.bytes = take_section(&rest)};
    char *stops = take_section_text(&rest), *tools = take_section_text(&rest);
    for (char *left = *stops ? stops : NULL; left && given.stop_count < MAX_STOPS;)
        given.stops[given.stop_count++] = strsep(&left, "\n");
    reply_rules rules = {
        .tools = json_tokener_parse(*tools ? tools : "[{\"function\": {\"name\": \"now\"}}]"),
        .choice = data[2] & REQUIRES  ? TOOLS_REQUIRED
                  : data[2] & FORBIDS ? TOOLS_NONE
                                      : TOOLS_AUTO,
        .only_tool = data[3] % 2 ? "now" : NULL,
        .single_call = data[2] & SINGLE,
        .schema = data[2] & HAS_SCHEMA ? json_tokener_parse("{\"type\": \"object\"}") : NULL,
        .keeps_reasoning_in_text = data[2] & KEEPS_REASONING,
    };
    reply_form *form = new_form(data, &rules);
    given.form = form;
    if (form)
        check_reply(&given, &rules);
    reply_form_free(form);
    json_object_put(rules.tools);
    json_object_put(rules.schema);
    free(stops);
    free(tools);
    return 0;
}
