// Parsing expressions, from the tightest binding to the loosest.
#include "text/jinja/parser.h"

expression *parser_new_expression(parser *reader, expression_kind kind, expression *subject) {
    return CONTEXT_NEW(reader->run, expression, .kind = kind, .line = reader->current->line,
                       .subject = subject);
}

static expression *new_literal(parser *reader, value literal) {
    expression *node = parser_new_expression(reader, EXPRESSION_LITERAL, NULL);
    node->literal = literal;
    return node;
}

static expression *parse_literal(parser *reader) {
    expression *node = new_literal(reader, parser_take(reader, LEXEME_LITERAL, "a value")->literal);
    if (node->literal.kind != VALUE_STRING)
        return node;
    while (reader->current->literal.kind == VALUE_STRING) {
        const string *more = parser_take(reader, LEXEME_LITERAL, "a string")->literal.text;
        string_append(reader->run, node->literal.text, more);
    }
    node->literal.text->spare = 0; // renders share it, so none may grow it
    return node;
}

static expression *parse_name(parser *reader) {
    if (parser_accept(reader, "true") || parser_accept(reader, "True"))
        return new_literal(reader, value_boolean(true));
    if (parser_accept(reader, "false") || parser_accept(reader, "False"))
        return new_literal(reader, value_boolean(false));
    if (parser_accept(reader, "none") || parser_accept(reader, "None"))
        return new_literal(reader, value_none());
    reader->uses |= (parser_sees(reader, "varargs") ? USES_VARARGS : 0) |
                    (parser_sees(reader, "kwargs") ? USES_KWARGS : 0) |
                    (parser_sees(reader, "caller") ? USES_CALLER : 0);
    expression *node = parser_new_expression(reader, EXPRESSION_NAME, NULL);
    node->name = parser_take(reader, LEXEME_NAME, "a name")->spelling;
    return node;
}

static expression *parse_collection(parser *reader, expression_kind kind, const char *close) {
    expression *node = parser_new_expression(reader, kind, NULL);
    expression **tail = &node->items;
    for (bool is_first = true; parser_continues(reader, is_first, close); is_first = false) {
        if (kind == EXPRESSION_DICT) {
            *tail = parse_expression(reader);
            tail = &(*tail)->next;
            parser_expect(reader, ":");
        }
        *tail = parse_expression(reader);
        tail = &(*tail)->next;
    }
    return node;
}

static expression *parse_parenthesized(parser *reader) {
    expression *node = parser_sees(reader, ")")
                           ? parser_new_expression(reader, EXPRESSION_TUPLE, NULL)
                           : parse_tuple(reader, parse_expression);
    parser_expect(reader, ")");
    return node;
}

expression *parse_primary(parser *reader) {
    if (reader->current->kind == LEXEME_NAME)
        return parse_name(reader);
    if (parser_accept(reader, "("))
        return parse_parenthesized(reader);
    if (parser_accept(reader, "["))
        return parse_collection(reader, EXPRESSION_LIST, "]");
    if (parser_accept(reader, "{"))
        return parse_collection(reader, EXPRESSION_DICT, "}");
    return parse_literal(reader);
}

static expression *parse_argument(parser *reader) {
    argument_kind passed_as = ARGUMENT_POSITIONAL;
    string *keyword = NULL;
    if (parser_accept(reader, "*")) {
        passed_as = ARGUMENT_SPREAD_LIST;
    } else if (parser_accept(reader, "**")) {
        passed_as = ARGUMENT_SPREAD_DICT;
    } else if (string_is(reader->current->next->spelling, "=")) {
        passed_as = ARGUMENT_NAMED;
        keyword = parser_take(reader, LEXEME_NAME, "a name")->spelling;
        parser_expect(reader, "=");
    }
    expression *argument = parse_expression(reader);
    argument->passed_as = passed_as;
    argument->keyword = keyword;
    return argument;
}

// Starts after the '('.
static expression *parse_arguments(parser *reader, expression *call) {
    expression **tail = &call->items;
    for (bool is_first = true; parser_continues(reader, is_first, ")"); is_first = false) {
        *tail = parse_argument(reader);
        tail = &(*tail)->next;
    }
    return call;
}

static expression *parse_slice_bound(parser *reader) {
    if (parser_sees(reader, ":") || parser_sees(reader, "]"))
        return new_literal(reader, value_none());
    return parse_expression(reader);
}

static expression *parse_subscript(parser *reader, expression *subject) {
    expression *node = parser_new_expression(reader, EXPRESSION_ITEM, subject);
    expression *first = parse_slice_bound(reader);
    if (parser_accept(reader, ":")) {
        node->kind = EXPRESSION_SLICE;
        node->items = first;
        first->next = parse_slice_bound(reader);
        first->next->next = parser_accept(reader, ":") ? parse_slice_bound(reader)
                                                       : new_literal(reader, value_none());
    } else {
        node->other = first;
    }
    parser_expect(reader, "]");
    return node;
}

static expression *parse_attribute(parser *reader, expression *subject) {
    expression *node = parser_new_expression(reader, EXPRESSION_ATTRIBUTE, subject);
    if (reader->current->literal.kind == VALUE_INTEGER) {
        node->kind = EXPRESSION_ITEM;
        node->other = parse_literal(reader);
    } else {
        node->name = parser_take(reader, LEXEME_NAME, "an attribute")->spelling;
    }
    return node;
}

static expression *parse_postfix(parser *reader, expression *node) {
    for (;;) {
        if (parser_accept(reader, "."))
            node = parse_attribute(reader, node);
        else if (parser_accept(reader, "["))
            node = parse_subscript(reader, node);
        else if (parser_accept(reader, "("))
            node = parse_arguments(reader, parser_new_expression(reader, EXPRESSION_CALL, node));
        else
            return node;
    }
}

expression *parse_filter(parser *reader, expression *subject) {
    expression *node = parser_new_expression(reader, EXPRESSION_BUILTIN, subject);
    node->name = parser_take(reader, LEXEME_NAME, "a filter")->spelling;
    node->entry = builtin_filter(node->name);
    return parser_accept(reader, "(") ? parse_arguments(reader, node) : node;
}

// A test's only argument needs no parentheses, as in `x is divisibleby 3`.
static bool sees_bare_argument(const parser *reader) {
    if (reader->current->kind == LEXEME_NAME)
        return !parser_sees(reader, "else") && !parser_sees(reader, "or") &&
               !parser_sees(reader, "and");
    return reader->current->kind == LEXEME_LITERAL || parser_sees(reader, "[") ||
           parser_sees(reader, "{");
}

static expression *parse_test(parser *reader, expression *subject) {
    bool is_negated = parser_accept(reader, "not");
    expression *node = parser_new_expression(reader, EXPRESSION_BUILTIN, subject);
    node->name = parser_take(reader, LEXEME_NAME, "a test")->spelling;
    node->entry = builtin_find(jinja_tests, node->name);
    if (parser_accept(reader, "("))
        parse_arguments(reader, node);
    else if (sees_bare_argument(reader))
        node->items = parse_postfix(reader, parse_primary(reader));
    return is_negated ? parser_new_expression(reader, EXPRESSION_NOT, node) : node;
}

static expression *parse_signed(parser *reader) {
    bool is_negative = parser_accept(reader, "-");
    if (!is_negative && !parser_accept(reader, "+"))
        return parse_postfix(reader, parse_primary(reader));
    expression *node = parser_new_expression(reader, EXPRESSION_SIGN, NULL);
    node->literal = value_integer(is_negative ? -1 : 1);
    context_enter(reader->run);
    node->subject = parse_signed(reader);
    context_leave(reader->run);
    return node;
}

static expression *parse_filtered(parser *reader) {
    expression *node = parse_signed(reader);
    for (;;) {
        if (parser_accept(reader, "|"))
            node = parse_filter(reader, node);
        else if (parser_accept(reader, "is"))
            node = parse_test(reader, node);
        else
            return node;
    }
}

typedef enum precedence { COMPARISON, SUM, CONCATENATION, PRODUCT, POWER } precedence;

static bool accept_operator(parser *reader, precedence level, operator_kind *out) {
    static const struct {
        const char *spelling;
        precedence level;
        operator_kind kind;
    } operators[] = {
        {"==", COMPARISON, OPERATOR_EQUAL},
        {"!=", COMPARISON, OPERATOR_NOT_EQUAL},
        {"<", COMPARISON, OPERATOR_LESS},
        {"<=", COMPARISON, OPERATOR_LESS_EQUAL},
        {">", COMPARISON, OPERATOR_GREATER},
        {">=", COMPARISON, OPERATOR_GREATER_EQUAL},
        {"in", COMPARISON, OPERATOR_IN},
        {"not", COMPARISON, OPERATOR_NOT_IN},
        {"+", SUM, OPERATOR_ADD},
        {"-", SUM, OPERATOR_SUBTRACT},
        {"~", CONCATENATION, OPERATOR_CONCAT},
        {"*", PRODUCT, OPERATOR_MULTIPLY},
        {"/", PRODUCT, OPERATOR_DIVIDE},
        {"//", PRODUCT, OPERATOR_FLOOR_DIVIDE},
        {"%", PRODUCT, OPERATOR_MODULO},
        {"**", POWER, OPERATOR_POWER},
    };
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (operators[i].level == level && parser_accept(reader, operators[i].spelling)) {
            *out = operators[i].kind;
            if (*out == OPERATOR_NOT_IN)
                parser_expect(reader, "in");
            return true;
        }
    }
    return false;
}

static expression *parse_operations(parser *reader, precedence level) {
    if (level > POWER)
        return parse_filtered(reader);
    context_enter(reader->run);
    expression *first = parse_operations(reader, level + 1);
    expression *links = NULL;
    operator_kind operation;
    for (expression **tail = &links; accept_operator(reader, level, &operation);
         tail = &(*tail)->next) {
        *tail = parser_new_expression(reader, EXPRESSION_OPERATIONS, NULL);
        (*tail)->operation = operation;
        (*tail)->subject = parse_operations(reader, level + 1);
    }
    context_leave(reader->run);
    if (!links)
        return first;
    expression *node = parser_new_expression(
        reader, level == COMPARISON ? EXPRESSION_COMPARISONS : EXPRESSION_OPERATIONS, first);
    node->items = links;
    return node;
}

static expression *parse_negation(parser *reader) {
    context_enter(reader->run);
    expression *node = parser_accept(reader, "not")
                           ? parser_new_expression(reader, EXPRESSION_NOT, parse_negation(reader))
                           : parse_operations(reader, COMPARISON);
    context_leave(reader->run);
    return node;
}

static expression *parse_logical(parser *reader, expression_kind kind, const char *word,
                                 expression_parser *parse_operand) {
    expression *node = parse_operand(reader);
    while (parser_accept(reader, word)) {
        node = parser_new_expression(reader, kind, node);
        node->other = parse_operand(reader);
    }
    return node;
}

static expression *parse_conjunction(parser *reader) {
    return parse_logical(reader, EXPRESSION_AND, "and", parse_negation);
}

expression *parse_disjunction(parser *reader) {
    return parse_logical(reader, EXPRESSION_OR, "or", parse_conjunction);
}

expression *parse_expression(parser *reader) {
    context_enter(reader->run);
    expression *node = parse_disjunction(reader);
    while (parser_accept(reader, "if")) {
        node = parser_new_expression(reader, EXPRESSION_CHOICE, node);
        node->condition = parse_disjunction(reader);
        node->other = parser_accept(reader, "else") ? parse_expression(reader)
                                                    : new_literal(reader, value_undefined(NULL));
    }
    context_leave(reader->run);
    return node;
}

expression *parse_tuple(parser *reader, expression_parser *parse_item) {
    expression *last = parse_item(reader);
    if (!parser_sees(reader, ","))
        return last;
    expression *tuple = parser_new_expression(reader, EXPRESSION_TUPLE, NULL);
    tuple->items = last;
    while (parser_accept(reader, ",") && reader->current->kind != LEXEME_TAG_CLOSE &&
           !parser_sees(reader, ")") && !parser_sees(reader, "in")) {
        last->next = parse_item(reader);
        last = last->next;
    }
    return tuple;
}
