// The syntax tree of a template. Lists are chained through `next`.
#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

typedef enum expression_kind {
    EXPRESSION_LITERAL,     // literal
    EXPRESSION_NAME,        // name
    EXPRESSION_LIST,        // [items]
    EXPRESSION_TUPLE,       // (items)
    EXPRESSION_DICT,        // {items}, in which keys and values alternate
    EXPRESSION_ATTRIBUTE,   // subject.name
    EXPRESSION_ITEM,        // subject[other]
    EXPRESSION_SLICE,       // subject[items], of which there are three
    EXPRESSION_CALL,        // subject(items)
    EXPRESSION_BUILTIN,     // subject | name(items), or subject is name(items)
    EXPRESSION_NOT,         // not subject
    EXPRESSION_AND,         // subject and other
    EXPRESSION_OR,          // subject or other
    EXPRESSION_SIGN,        // subject times literal, which is 1 or -1
    EXPRESSION_OPERATIONS,  // subject, then items that each have an operation and a subject
    EXPRESSION_COMPARISONS, // likewise, but each compares two neighbours
    EXPRESSION_CHOICE,      // subject if condition else other
    EXPRESSION_CAPTURE,     // the text that body renders
    EXPRESSION_MACRO,       // name(items) with body; a parameter has a name, and a default in other
} expression_kind;

typedef enum argument_kind {
    ARGUMENT_POSITIONAL,
    ARGUMENT_NAMED,       // keyword=x
    ARGUMENT_SPREAD_LIST, // *x
    ARGUMENT_SPREAD_DICT, // **x
} argument_kind;

// The special names that a macro's body mentions, which decide what extra arguments it takes.
enum { USES_VARARGS = 1, USES_KWARGS = 2, USES_CALLER = 4 };

typedef struct expression {
    expression_kind kind;
    int line;
    value literal;
    string *name;
    const builtin *entry; // NULL for an unknown name, which fails only if it is reached
    operator_kind operation;
    unsigned uses;
    struct expression *subject;
    struct expression *other;
    struct expression *condition;
    struct expression *items;
    const struct statement *body;

    // As a member of a list:
    argument_kind passed_as;
    string *keyword;
    struct expression *next;
} expression;

// Macro definitions, and blocks that capture or filter text, are expressions that are set or
// output.
typedef enum statement_kind {
    STATEMENT_OUTPUT, // subject
    STATEMENT_IF,     // condition, body, otherwise
    STATEMENT_FOR,    // target in subject if condition, body, otherwise
    STATEMENT_SET,    // target = subject
    STATEMENT_SCOPE,  // body, with variables of its own
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
} statement_kind;

typedef struct statement {
    statement_kind kind;
    const expression *target;
    const expression *subject;
    const expression *condition;
    const struct statement *body;
    const struct statement *otherwise;
    const struct statement *next;
} statement;
