// Walking the syntax tree: expressions give values, and statements write text.
#pragma once

#include "text/jinja/syntax.h"

// The template, each pass of a loop, each macro call and each captured block has its own.
typedef struct scope {
    struct scope *outer;
    dict variables;
    bool was_read; // one of them has been looked up
} scope;

typedef struct macro {
    const expression *definition;
    scope *home;
} macro;

// How a run of statements ended.
typedef enum flow { FLOW_ONWARD, FLOW_BREAK, FLOW_CONTINUE } flow;

scope *scope_new(context *run, scope *outer);
value evaluate_expression(context *run, scope *names, const expression *node);
flow execute_statements(context *run, scope *names, const statement *node, string *out);
// Runs the statements in the given scope, and returns their text.
string *execute_to_string(context *run, scope *names, const statement *body);
