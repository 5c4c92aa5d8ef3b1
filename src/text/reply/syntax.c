// The table of syntaxes.
#include "text/reply/syntax.h"

#define LITERAL(text) "\"" text "\""
#define QUOTED(text) "\\\"" text "\\\""
#define JSON_BEFORE_NAME "{" QUOTED("name") ": \\\""
#define JSON_AFTER_NAME(key) LITERAL("\\\", " QUOTED(key) ": ")
#define SHORT_ID " [a-zA-Z0-9]{9} "
#define COMMENTARY LITERAL(HARMONY_CHANNEL "commentary")

#define SHOWN_ARGUMENTS "{\"query\":\"" PROBE_ARGUMENT "\"}"
#define SHOWN_CALL(key) "{\"name\":\"" PROBE_TOOL "\",\"" key "\":" SHOWN_ARGUMENTS

// clang-format off
#define TAGGED_JSON                                                                                \
    .body = BODY_JSON, .open = "<tool_call>", .close = "</tool_call>", .gap = 1,                   \
    .gbnf = {"", LITERAL("\\n<tool_call>"), "",                                                    \
             LITERAL("\\n" JSON_BEFORE_NAME), JSON_AFTER_NAME("arguments"),                        \
             LITERAL("}\\n</tool_call>")}

const call_syntax generic_calls = {"generic", NULL, TAGGED_JSON};

static const call_syntax native_calls[] = {
    {"hermes", "<tool_call>" SHOWN_CALL("arguments") "}</tool_call>", TAGGED_JSON},

    {"qwen-xml",
     "<tool_call>" TAG_FUNCTION PROBE_TOOL ">" TAG_PARAMETER "query>" PROBE_ARGUMENT
     TAG_PARAMETER_END TAG_FUNCTION_END "</tool_call>",
     .body = BODY_XML, .open = "<tool_call>", .close = "</tool_call>", .gap = 2,
     .gbnf = {"", LITERAL("\\n<tool_call>"), LITERAL("\\n") "?",
              LITERAL("\\n" TAG_FUNCTION), LITERAL(">\\n"),
              LITERAL(TAG_FUNCTION_END "\\n</tool_call>")}},

    {"llama-3", "<|end_header_id|>" SHOWN_CALL("parameters") "}",
     .body = BODY_JSON, .open = "<|python_tag|>", .may_omit_open = true,
     .gbnf = {"", LITERAL("; "), "",
              LITERAL(JSON_BEFORE_NAME), JSON_AFTER_NAME("parameters"), LITERAL("}")}},

    {"mistral-list", "[TOOL_CALLS][" SHOWN_CALL("arguments"),
     .body = BODY_JSON, .open = "[TOOL_CALLS]",
     .gbnf = {LITERAL(" ") "? " LITERAL("["), LITERAL(", "), LITERAL("]"),
              LITERAL(JSON_BEFORE_NAME), JSON_AFTER_NAME("arguments"),
              "(" LITERAL(", " QUOTED("id") ": \\\"") SHORT_ID LITERAL("\\\"") ")? " LITERAL("}")}},

    {"mistral-id",
     "[TOOL_CALLS]" PROBE_TOOL MARK_CALL_ID PROBE_CALL_ID MARK_ARGUMENTS SHOWN_ARGUMENTS,
     .body = BODY_NAMED, .open = "[TOOL_CALLS]",
     .gbnf = {"", LITERAL("[TOOL_CALLS]"), "",
              "", "(" LITERAL(MARK_CALL_ID) SHORT_ID ")? " LITERAL(MARK_ARGUMENTS), ""}},

    {"mistral", "[TOOL_CALLS]" PROBE_TOOL MARK_ARGUMENTS SHOWN_ARGUMENTS,
     .body = BODY_NAMED, .open = "[TOOL_CALLS]",
     .gbnf = {"", LITERAL("[TOOL_CALLS]"), "", "", LITERAL(MARK_ARGUMENTS), ""}},

    {"gemma-4",
     "<|tool_call>" MARK_CALL PROBE_TOOL "{query:" MARK_STRING PROBE_ARGUMENT MARK_STRING "}",
     .body = BODY_MARKED, .open = "<|tool_call>", .close = "<tool_call|>",
     .gbnf = {"", LITERAL("<|tool_call>"), "", LITERAL(MARK_CALL), "", LITERAL("<tool_call|>")}},

    // The template names the function before the channel, and the model mostly after it.
    {"harmony", HARMONY_RECIPIENT HARMONY_FUNCTIONS PROBE_TOOL,
     .body = BODY_HARMONY, .open = "",
     .gbnf = {"", NULL, "",
              COMMENTARY "? " LITERAL(" " HARMONY_RECIPIENT HARMONY_FUNCTIONS),
              COMMENTARY "? " HARMONY_BEFORE_JSON, ""}},
};
// clang-format on

static const reasoning_syntax reasonings[] = {
    {"<think>", "</think>", .is_padded = true},
    {"[THINK]", "[/THINK]", .is_padded = false},
    {"<|channel>thought", "<channel|>", .is_padded = true, .token = "<|channel>"},
};

const reasoning_syntax harmony_reasoning = {HARMONY_ANALYSIS, HARMONY_END};

const call_syntax *call_syntax_find(const char *squeezed) {
    for (size_t i = 0; i < COUNT_OF(native_calls); i++)
        if (strstr(squeezed, native_calls[i].signature))
            return &native_calls[i];
    return &generic_calls;
}

const reasoning_syntax *reasoning_syntax_find(const char *source, const call_syntax *calls) {
    if (calls->body == BODY_HARMONY)
        return &harmony_reasoning;
    for (size_t i = 0; i < COUNT_OF(reasonings); i++)
        if (strstr(source, reasonings[i].open) || strstr(source, reasonings[i].close))
            return &reasonings[i];
    return NULL;
}
