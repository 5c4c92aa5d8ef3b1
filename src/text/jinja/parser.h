// Recursive descent from lexemes to the syntax tree.
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct parser {
    context *run;
    const lexeme *current;
    unsigned uses; // by the innermost macro
    bool in_loop;
} parser;

const statement *parse_template(context *run, const lexeme *first);

// ---- What statements and expressions share ----

// Whether the current lexeme is this name or symbol.
bool parser_sees(const parser *reader, const char *spelling);
bool parser_accept(parser *reader, const char *spelling);
void parser_expect(parser *reader, const char *spelling);
const lexeme *parser_take(parser *reader, lexeme_kind kind, const char *description);
// Whether a list has another item. Passes the comma before it, or else the closing symbol.
bool parser_continues(parser *reader, bool is_first, const char *close);
expression *parser_new_expression(parser *reader, expression_kind kind, expression *subject);

typedef expression *expression_parser(parser *reader);

expression *parse_expression(parser *reader);
// An expression that stops before an `if`.
expression *parse_disjunction(parser *reader);
expression *parse_primary(parser *reader);
// One item, or a tuple of several without parentheses.
expression *parse_tuple(parser *reader, expression_parser *parse_item);
// What follows a '|'.
expression *parse_filter(parser *reader, expression *subject);
