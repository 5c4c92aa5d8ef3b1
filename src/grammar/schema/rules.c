#include "grammar/schema/rules.h"

#include <inttypes.h>
#include <stdlib.h>

#include "grammar/grammar.h"
#include "grammar/schema/document.h"

// A symbol is this byte, which literals never hold unescaped, and the rule's index.
enum { SYMBOL_MARK = 1 };

typedef struct rule_option {
    schema_rule *owner;
    const char *text;
    size_t unproven; // uses of rules that are not yet known to match anything
} rule_option;

typedef LIST_OF(schema_rule *) rule_queue;

void gbnf_write_literal(const char *text, size_t length, buffer *out) {
    buffer_append_char(out, '"');
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte == '"' || byte == '\\')
            buffer_printf(out, "\\%c", byte);
        else if (byte < ' ' || byte == 0x7F)
            buffer_printf(out, "\\x%02X", byte);
        else
            buffer_append_char(out, text[i]);
    }
    buffer_append_char(out, '"');
}

schema_rule *rules_new(compiler *c) {
    schema_rule *rule = compiler_allocate(c, 1, sizeof *rule);
    rule->symbol = compiler_format(c, "%c%zu", SYMBOL_MARK, c->rules.count);
    LIST_PUSH(c, c->rules, rule);
    return rule;
}

bool rules_named(compiler *c, const char *name, schema_rule **out) {
    void **slot = memo_slot(c, &c->named_rules, name, strlen(name));
    bool is_new = !*slot;
    if (is_new)
        *slot = rules_new(c);
    *out = *slot;
    return is_new;
}

// Moves *text past its next symbol. NULL if there is none.
static schema_rule *next_used(compiler *c, const char **text) {
    const char *mark = strchr(*text, SYMBOL_MARK);
    if (!mark)
        return NULL;
    char *end;
    schema_rule *used = c->rules.items[strtoul(mark + 1, &end, 10)];
    *text = end;
    return used;
}

void rules_add(compiler *c, schema_rule *rule, const char *option) {
    rule_option *added = compiler_copy(c, &(rule_option){rule, option}, sizeof *added);
    LIST_PUSH(c, rule->options, added);
    for (schema_rule *used; (used = next_used(c, &option)); added->unproven++)
        LIST_PUSH(c, used->users, added);
}

const char *rules_share(compiler *c, const char *option) {
    schema_rule *rule;
    if (rules_named(c, option, &rule))
        rules_add(c, rule, option);
    return rule->symbol;
}

const char *rules_repeat(compiler *c, count_range times) {
    if (times.max != UNBOUNDED)
        return compiler_format(c, "{%" PRId64 ",%" PRId64 "}", times.min, times.max);
    if (times.min > 1)
        return compiler_format(c, "{%" PRId64 ",}", times.min);
    return times.min ? "+" : "*";
}

static void prove(compiler *c, const rule_option *option, rule_queue *proven) {
    if (option->unproven || option->owner->can_match)
        return;
    option->owner->can_match = true;
    LIST_PUSH(c, *proven, option->owner);
}

static void find_what_can_match(compiler *c) {
    rule_queue proven = {0};
    for (size_t i = 0; i < c->rules.count; i++)
        for (size_t j = 0; j < c->rules.items[i]->options.count; j++)
            prove(c, c->rules.items[i]->options.items[j], &proven);
    for (size_t i = 0; i < proven.count; i++)
        for (size_t j = 0; j < proven.items[i]->users.count; j++) {
            rule_option *user = proven.items[i]->users.items[j];
            user->unproven--;
            prove(c, user, &proven);
        }
}

// Follows the first obstacle down to the innermost schema.
static json_object *find_culprit(compiler *c, schema_rule *rule) {
    json_object *culprit = NULL;
    while (rule && !rule->visited) {
        rule->visited = true;
        culprit = rule->source ? rule->source : culprit;
        const char *text = rule->options.count ? rule->options.items[0]->text : "";
        do
            rule = next_used(c, &text);
        while (rule && rule->can_match);
    }
    return culprit;
}

static void write_name(compiler *c, const schema_rule *rule, buffer *out) {
    buffer_append_text(out, c->job->rule);
    buffer_append_text(out, "--");
    buffer_append_text(out, rule->symbol + 1);
}

static void write_option(compiler *c, const char *text, rule_queue *reached, buffer *out) {
    for (;;) {
        buffer_append(out, text, (size_t)(strchrnul(text, SYMBOL_MARK) - text));
        schema_rule *used = next_used(c, &text);
        if (!used)
            return;
        write_name(c, used, out);
        if (!used->visited)
            LIST_PUSH(c, *reached, used);
        used->visited = true;
    }
}

static void write_options(compiler *c, const schema_rule *rule, rule_queue *reached, buffer *out) {
    const char *separator = " ::= ";
    for (size_t i = 0; i < rule->options.count; i++) {
        if (rule->options.items[i]->unproven)
            continue;
        buffer_append_text(out, separator);
        write_option(c, rule->options.items[i]->text, reached, out);
        separator = " | ";
    }
    buffer_append_char(out, '\n');
}

void rules_write(compiler *c, schema_rule *start, buffer *out) {
    find_what_can_match(c);
    if (!start->can_match)
        compiler_fail(c, "the schema cannot be satisfied: no value fits at %s",
                      document_path(c, find_culprit(c, start)));
    rule_queue reached = {0};
    buffer_append_text(out, c->job->rule);
    write_options(c, start, &reached, out);
    for (size_t i = 0; i < reached.count; i++) {
        write_name(c, reached.items[i], out);
        write_options(c, reached.items[i], &reached, out);
        if (out->length > GRAMMAR_MAX_BYTES)
            compiler_fail(c, "the schema is too complex: its grammar is over %d MiB",
                          GRAMMAR_MAX_BYTES >> 20);
    }
}
