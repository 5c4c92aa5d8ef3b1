// The grammar of a whole reply: reasoning, then calls, an answer, or text with calls in it.
#include "text/reply/grammar_rules.h"

#include <stdio.h>

#include "grammar/schema.h"

// Bounded, so that a model cannot fill its reply with it.
#define AFTER_REASONING "[ \\n]{0,4}"
#define NEXT_SPEAKER "\"" HARMONY_SPEAKER "\""
#define FINAL_HEADER "\"" HARMONY_CHANNEL "final\" " HARMONY_BEFORE_JSON

static void write_literal(buffer *out, const char *text) {
    gbnf_write_literal(text, strlen(text), out);
}

// Any text up to the marker, and then `next`. The rule NAME-i has seen i bytes of the marker.
static void write_until(buffer *out, const char *name, const char *marker, const char *next,
                        bool may_end_first) {
    unsigned first = (unsigned char)marker[0];
    for (size_t i = 0; marker[i]; i++) {
        unsigned wanted = (unsigned char)marker[i];
        buffer_printf(out, "%s-%zu ::= ([^\\x%02X\\x%02X] %s-0 | ", name, i, first, wanted, name);
        if (i > 0)
            buffer_printf(out, "[\\x%02X] %s-1 | ", first, name);
        if (marker[i + 1])
            buffer_printf(out, "[\\x%02X] %s-%zu", wanted, name, i + 1);
        else
            buffer_printf(out, "[\\x%02X] %s", wanted, next);
        buffer_append_text(out, may_end_first ? ")?\n" : ")\n");
    }
}

// Says whose schema the keywords are in, and empties the list.
static void note_relaxed(reply_form *form, buffer *keywords, const char *tool_name) {
    buffer *out = &form->relaxed;
    if (keywords->length > 0)
        buffer_printf(out, "%s%s", out->length ? "; " : "", keywords->data);
    if (keywords->length > 0 && tool_name)
        buffer_printf(out, " in tool %s", tool_name);
    out->failed |= keywords->failed;
    buffer_free(keywords);
}

static bool blame(brisk_error *error, const char *field) {
    if (error && error->status == BRISK_INVALID_ARGUMENT)
        snprintf(error->field, sizeof error->field, "%s", field);
    return false;
}

// ---- Calls ----

static bool write_arguments(reply_form *form, const tool *called, const char *rule,
                            brisk_error *error) {
    buffer keywords = {0};
    bool written = true;
    if (form->calls->body == BODY_XML) {
        written = write_xml_arguments(form, called, rule, &keywords, error);
    } else if (called->takes_nothing) {
        buffer_printf(&form->grammar, "%s ::= \"{}\"\n", rule);
    } else {
        schema_job job = {.schema = called->parameters,
                          .rule = rule,
                          .strict = called->strict,
                          .relaxed = &keywords,
                          .work = &form->schema_work,
                          .string_mark = form->calls->body == BODY_MARKED ? MARK_STRING : NULL};
        written = schema_write_rules(&job, &form->grammar, error);
    }
    note_relaxed(form, &keywords, called->name);
    return written || error_prefix(error, "tool \"%s\"", called->name) || blame(error, "tools");
}

static bool write_call(reply_form *form, const char *only_tool, brisk_error *error) {
    const call_syntax *syntax = form->calls;
    buffer choices = {0};
    bool written = true;
    for (size_t i = 0; written && i < form->tools.count; i++) {
        const tool *offered = &form->tools.items[i];
        if (only_tool && strcmp(offered->name, only_tool) != 0)
            continue;
        char rule[RULE_NAME_SIZE];
        snprintf(rule, sizeof rule, "tool%zu-arguments", i);
        buffer_append_text(&choices, choices.length ? " | " : "");
        write_literal(&choices, offered->name);
        buffer_printf(&choices, " %s %s", syntax->gbnf.after_name, rule);
        written = write_arguments(form, offered, rule, error);
    }
    form->grammar.failed |= choices.failed;
    if (choices.data)
        buffer_printf(&form->grammar, "call ::= %s (%s) %s\n", syntax->gbnf.before_name,
                      choices.data, syntax->gbnf.after_arguments);
    buffer_free(&choices);
    if (syntax->body == BODY_XML)
        write_until(&form->grammar, XML_STRING_RULE, TAG_PARAMETER_END, "", false);
    return written;
}

// Defines `calls`, which follows the opening marker.
static void write_calls(reply_form *form, bool repeats) {
    const call_syntax *syntax = form->calls;
    buffer_printf(&form->grammar, "calls ::= %s call", syntax->gbnf.first);
    if (repeats && syntax->gbnf.next && !form->single_call)
        buffer_printf(&form->grammar, " (%s call)*", syntax->gbnf.next);
    buffer_printf(&form->grammar, " %s\n", syntax->gbnf.last);
}

static void write_only_calls(reply_form *form) {
    buffer *out = &form->grammar;
    write_calls(form, true);
    buffer_printf(out, "only-calls ::= %s", form->calls->gap ? "\"\\n\"? " : "");
    write_literal(out, form->calls->open);
    buffer_printf(out, "%s calls\n", form->calls->may_omit_open ? "?" : "");
}

// Where every call has its own marker, the next is reached through the text.
static void write_text_with_calls(reply_form *form) {
    const call_syntax *syntax = form->calls;
    buffer *out = &form->grammar;
    bool is_last = form->single_call || syntax->may_omit_open;
    write_calls(form, syntax->body == BODY_JSON && !syntax->close);
    write_until(out, "text", syntax->open, is_last ? "calls" : "calls text-0", true);
    if (!syntax->may_omit_open) {
        buffer_append_text(out, "reply ::= text-0\n");
        return;
    }
    unsigned first = (unsigned char)syntax->open[0];
    buffer_printf(out,
                  "reply ::= ([ \\t\\r\\n] reply | calls | [\\x%02X] text-1 | "
                  "[^ \\t\\r\\n{\\x%02X] text-0)?\n",
                  first, first);
}

// A message to the user on the commentary channel may come before a call.
static void write_messages_with_calls(reply_form *form) {
    buffer *out = &form->grammar;
    buffer_append_text(out, "reply ::= call | " FINAL_HEADER " text-0 | \"" HARMONY_CHANNEL
                            "commentary" HARMONY_MESSAGE "\" preamble-0\n");
    write_until(out, "text", HARMONY_END, "", true);
    write_until(out, "preamble", HARMONY_END, NEXT_SPEAKER " reply", true);
}

// ---- The whole reply ----

static bool write_answer(reply_form *form, const reply_rules *rules, brisk_error *error) {
    buffer keywords = {0};
    schema_job job = {.schema = rules->schema,
                      .rule = "answer",
                      .strict = rules->strict_schema,
                      .relaxed = &keywords,
                      .work = &form->schema_work};
    bool written = schema_write_rules(&job, &form->grammar, error);
    note_relaxed(form, &keywords, NULL);
    return written || blame(error, "response_format");
}

static void write_root(reply_form *form) {
    buffer *out = &form->grammar;
    if (!form->reasoning) {
        buffer_append_text(out, "root ::= reply\n");
        return;
    }
    buffer_append_text(out, "root ::= ");
    if (!form->starts_in_reasoning) {
        buffer_append_text(out, form->has_channels ? "reply | " : "reply | \"\\n\"? ");
        write_literal(out, form->reasoning->open);
    }
    buffer_append_text(out, " thought-0\n");
    write_until(out, "thought", form->reasoning->close,
                form->has_channels ? NEXT_SPEAKER " reply" : AFTER_REASONING " reply", false);
}

static bool write_reply(reply_form *form, const reply_rules *rules, brisk_error *error) {
    bool is_required = rules->choice == TOOLS_REQUIRED;
    if (form->calls && !write_call(form, is_required ? rules->only_tool : NULL, error))
        return false;
    if (form->calls && !is_required && !rules->schema) {
        (form->has_channels ? write_messages_with_calls : write_text_with_calls)(form);
        return true;
    }
    if (form->calls)
        write_only_calls(form);
    const char *answer =
        form->has_channels && !form->starts_in_answer ? FINAL_HEADER " answer" : "answer";
    buffer_printf(&form->grammar, "reply ::= %s%s\n",
                  form->calls && !is_required ? "only-calls | " : "",
                  is_required ? "only-calls" : answer);
    return is_required || write_answer(form, rules, error);
}

static bool has_strict_tool(const reply_form *form) {
    for (size_t i = 0; form->calls && i < form->tools.count; i++)
        if (form->tools.items[i].strict)
            return true;
    return false;
}

bool write_reply_grammar(reply_form *form, const reply_rules *rules, brisk_error *error) {
    if (rules->choice != TOOLS_REQUIRED && !rules->schema && !has_strict_tool(form))
        return true;
    write_root(form);
    if (!write_reply(form, rules, error))
        return false;
    return !(form->grammar.failed || form->relaxed.failed) || error_no_memory(error);
}
