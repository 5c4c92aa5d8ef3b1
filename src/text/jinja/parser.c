// Reading lexemes, and parsing statements.
#include "text/jinja/parser.h"

static const lexeme *advance(parser *reader) {
    const lexeme *passed = reader->current;
    reader->current = passed->next;
    reader->run->line = reader->current->line;
    return passed;
}

static _Noreturn void fail_expecting(const parser *reader, const char *description) {
    if (reader->current->kind == LEXEME_END)
        context_fail(reader->run, "expected %s before the end", description);
    context_fail(reader->run, "expected %s, got '%.*s'", description,
                 STRING_SHOWN(reader->current->spelling));
}

bool parser_sees(const parser *reader, const char *spelling) {
    lexeme_kind kind = reader->current->kind;
    return (kind == LEXEME_NAME || kind == LEXEME_SYMBOL) &&
           string_is(reader->current->spelling, spelling);
}

bool parser_accept(parser *reader, const char *spelling) {
    return parser_sees(reader, spelling) && advance(reader);
}

void parser_expect(parser *reader, const char *spelling) {
    if (!parser_accept(reader, spelling))
        fail_expecting(reader, spelling);
}

const lexeme *parser_take(parser *reader, lexeme_kind kind, const char *description) {
    if (reader->current->kind != kind)
        fail_expecting(reader, description);
    return advance(reader);
}

bool parser_continues(parser *reader, bool is_first, const char *close) {
    if (is_first || parser_accept(reader, ","))
        return !parser_accept(reader, close);
    parser_expect(reader, close);
    return false;
}

static void close_tag(parser *reader) {
    parser_take(reader, LEXEME_TAG_CLOSE, "the end of the tag");
}

static statement *new_statement(parser *reader, statement_kind kind, const expression *subject) {
    return CONTEXT_NEW(reader->run, statement, .kind = kind, .subject = subject);
}

static statement *parse_tag(parser *reader);

// Whether the current lexeme, a tag's first, ends or divides the enclosing block.
static bool sees_block_end(const parser *reader) {
    const string *word = reader->current->spelling;
    return parser_sees(reader, "else") || parser_sees(reader, "elif") ||
           (word->length >= 3 && memcmp(word->bytes, "end", 3) == 0);
}

// Stops at the end of the template, or at the first word of a tag that ends a block.
static const statement *parse_statements(parser *reader) {
    const statement *first = NULL;
    context_enter(reader->run);
    for (const statement **tail = &first; reader->current->kind != LEXEME_END;) {
        const lexeme *opening = advance(reader);
        statement *node;
        if (opening->kind == LEXEME_TEXT) {
            expression *text = parser_new_expression(reader, EXPRESSION_LITERAL, NULL);
            text->literal = value_string(opening->spelling);
            node = new_statement(reader, STATEMENT_OUTPUT, text);
        } else if (opening->kind == LEXEME_OUTPUT_OPEN) {
            node = new_statement(reader, STATEMENT_OUTPUT, parse_tuple(reader, parse_expression));
            close_tag(reader);
        } else if (sees_block_end(reader)) {
            break;
        } else {
            node = parse_tag(reader);
            close_tag(reader);
        }
        *tail = node;
        tail = &node->next;
    }
    context_leave(reader->run);
    return first;
}

static const statement *parse_body(parser *reader) {
    parser_accept(reader, ":");
    close_tag(reader);
    return parse_statements(reader);
}

// A body that renders to a string, from which `break` cannot reach a loop outside.
static const statement *parse_detached_body(parser *reader, const char *end) {
    bool in_loop = reader->in_loop;
    reader->in_loop = false;
    const statement *body = parse_body(reader);
    reader->in_loop = in_loop;
    parser_expect(reader, end);
    return body;
}

static statement *parse_if(parser *reader) {
    statement *first = new_statement(reader, STATEMENT_IF, NULL);
    statement *branch = first;
    for (;;) {
        branch->condition = parse_tuple(reader, parse_disjunction);
        branch->body = parse_body(reader);
        if (!parser_accept(reader, "elif"))
            break;
        statement *next = new_statement(reader, STATEMENT_IF, NULL);
        branch->otherwise = next;
        branch = next;
    }
    if (parser_accept(reader, "else"))
        branch->otherwise = parse_body(reader);
    parser_expect(reader, "endif");
    return first;
}

static expression *parse_target(parser *reader) {
    expression *target = parse_primary(reader);
    if (target->kind != EXPRESSION_NAME && target->kind != EXPRESSION_TUPLE)
        context_fail(reader->run, "only names can be assigned to");
    if (parser_accept(reader, ".")) {
        target = parser_new_expression(reader, EXPRESSION_ATTRIBUTE, target);
        target->name = parser_take(reader, LEXEME_NAME, "an attribute")->spelling;
    }
    return target;
}

static statement *parse_for(parser *reader) {
    statement *node = new_statement(reader, STATEMENT_FOR, NULL);
    node->target = parse_tuple(reader, parse_target);
    parser_expect(reader, "in");
    node->subject = parse_tuple(reader, parse_disjunction);
    if (parser_accept(reader, "if"))
        node->condition = parse_expression(reader);
    bool in_loop = reader->in_loop;
    reader->in_loop = true;
    node->body = parse_body(reader);
    reader->in_loop = in_loop;
    if (parser_accept(reader, "else"))
        node->otherwise = parse_body(reader);
    parser_expect(reader, "endfor");
    return node;
}

static expression *parse_capture(parser *reader, bool starts_with_filter, const char *end) {
    expression *capture = parser_new_expression(reader, EXPRESSION_CAPTURE, NULL);
    expression *filtered = starts_with_filter ? parse_filter(reader, capture) : capture;
    while (parser_accept(reader, "|"))
        filtered = parse_filter(reader, filtered);
    capture->body = parse_detached_body(reader, end);
    return filtered;
}

static statement *parse_set(parser *reader) {
    statement *node = new_statement(reader, STATEMENT_SET, NULL);
    node->target = parse_tuple(reader, parse_target);
    node->subject = parser_accept(reader, "=") ? parse_tuple(reader, parse_expression)
                                               : parse_capture(reader, false, "endset");
    return node;
}

static statement *parse_filter_block(parser *reader) {
    return new_statement(reader, STATEMENT_OUTPUT, parse_capture(reader, true, "endfilter"));
}

static expression *parse_plain_name(parser *reader) {
    expression *node = parser_new_expression(reader, EXPRESSION_NAME, NULL);
    node->name = parser_take(reader, LEXEME_NAME, "a name")->spelling;
    return node;
}

// Starts after the '('.
static void parse_parameters(parser *reader, expression *definition) {
    for (expression **tail = &definition->items; parser_continues(reader, !definition->items, ")");
         tail = &(*tail)->next) {
        *tail = parse_plain_name(reader);
        if (parser_accept(reader, "="))
            (*tail)->other = parse_expression(reader);
    }
}

static void parse_macro_body(parser *reader, expression *definition, const char *end) {
    unsigned outer_uses = reader->uses;
    reader->uses = 0;
    definition->body = parse_detached_body(reader, end);
    definition->uses = reader->uses;
    reader->uses |= outer_uses;
}

static statement *parse_macro(parser *reader) {
    expression *definition = parser_new_expression(reader, EXPRESSION_MACRO, NULL);
    statement *node = new_statement(reader, STATEMENT_SET, definition);
    node->target = parse_plain_name(reader);
    definition->name = node->target->name;
    parser_expect(reader, "(");
    parse_parameters(reader, definition);
    parse_macro_body(reader, definition, "endmacro");
    return node;
}

// The block becomes a macro that is passed as the argument `caller`.
static statement *parse_call_block(parser *reader) {
    expression *caller = parser_new_expression(reader, EXPRESSION_MACRO, NULL);
    caller->passed_as = ARGUMENT_NAMED;
    caller->keyword = caller->name = string_borrow(reader->run, "caller", PROMPT_TEMPLATE);
    if (parser_accept(reader, "("))
        parse_parameters(reader, caller);
    expression *call = parse_expression(reader);
    if (call->kind != EXPRESSION_CALL)
        fail_expecting(reader, "a call");
    parse_macro_body(reader, caller, "endcall");
    caller->next = call->items;
    call->items = caller;
    return new_statement(reader, STATEMENT_OUTPUT, call);
}

// The assignments become one, of a tuple, so that no value sees an earlier target.
static statement *parse_with(parser *reader) {
    expression *targets = parser_new_expression(reader, EXPRESSION_TUPLE, NULL);
    expression *values = parser_new_expression(reader, EXPRESSION_TUPLE, NULL);
    expression **target = &targets->items;
    expression **given = &values->items;
    for (; reader->current->kind != LEXEME_TAG_CLOSE; parser_accept(reader, ",")) {
        *target = parse_target(reader);
        parser_expect(reader, "=");
        *given = parse_expression(reader);
        target = &(*target)->next;
        given = &(*given)->next;
    }
    statement *assignment = new_statement(reader, STATEMENT_SET, values);
    assignment->target = targets;
    assignment->next = parse_body(reader);
    parser_expect(reader, "endwith");
    return CONTEXT_NEW(reader->run, statement, .kind = STATEMENT_SCOPE, .body = assignment);
}

// transformers' tag for the assistant's tokens, which matters only to training.
static statement *parse_generation(parser *reader) {
    statement *node = new_statement(reader, STATEMENT_SCOPE, NULL);
    node->body = parse_detached_body(reader, "endgeneration");
    return node;
}

static statement *parse_tag(parser *reader) {
    static const struct {
        const char *word;
        statement *(*parse)(parser *reader);
    } tags[] = {
        {"if", parse_if},           {"for", parse_for},
        {"set", parse_set},         {"macro", parse_macro},
        {"call", parse_call_block}, {"filter", parse_filter_block},
        {"with", parse_with},       {"generation", parse_generation},
    };
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (parser_accept(reader, tags[i].word))
            return tags[i].parse(reader);
    if (reader->in_loop && parser_accept(reader, "break"))
        return new_statement(reader, STATEMENT_BREAK, NULL);
    if (reader->in_loop && parser_accept(reader, "continue"))
        return new_statement(reader, STATEMENT_CONTINUE, NULL);
    fail_expecting(reader, "a tag that chat templates can use here");
}

const statement *parse_template(context *run, const lexeme *first) {
    parser reader = {.run = run, .current = first};
    const statement *body = parse_statements(&reader);
    parser_take(&reader, LEXEME_END, "no more blocks to close");
    return body;
}
