// Running statements.
#include "text/jinja/evaluator.h"
#include "text/jinja/print.h"

static void assign(context *run, scope *names, const expression *target, value given) {
    if (target->kind == EXPRESSION_NAME) {
        dict_set(run, &names->variables, value_string(target->name), given);
    } else if (target->kind == EXPRESSION_ATTRIBUTE) {
        value owner = evaluate_expression(run, names, target->subject);
        if (owner.kind != VALUE_NAMESPACE)
            value_reject(run, owner, "a namespace");
        dict_set(run, owner.entries, value_string(target->name), given);
        run->namespace_writes++;
    } else if (target->kind == EXPRESSION_TUPLE) {
        const list *items = value_iterate(run, given);
        const expression *part = target->items;
        size_t index = 0;
        context_enter(run);
        for (; part && index < items->count; part = part->next)
            assign(run, names, part, list_at(items, index++));
        context_leave(run);
        if (part || index < items->count)
            context_fail(run, "cannot unpack %zu values into these names", items->count);
    } else {
        context_fail(run, "only names can be assigned to");
    }
}

// The passes of a loop share one scope's memory, but none of its variables.
static void begin_pass(context *run, scope *pass, const statement *node, value item) {
    dict_clear(&pass->variables);
    pass->was_read = false;
    assign(run, pass, node->target, item);
}

static const list *loop_items(context *run, scope *names, scope *pass, const statement *node) {
    const list *items = value_iterate(run, evaluate_expression(run, names, node->subject));
    if (!node->condition)
        return items;
    list *kept = list_new(run, LIST_PLAIN);
    for (size_t i = 0; i < items->count; i++) {
        begin_pass(run, pass, node, list_at(items, i));
        if (value_is_true(evaluate_expression(run, pass, node->condition)))
            list_push(run, kept, list_at(items, i));
    }
    return kept;
}

static flow execute_for(context *run, scope *names, const statement *node, string *out) {
    scope *pass = scope_new(run, names);
    const list *items = loop_items(run, names, pass, node);
    loop_state *loop = CONTEXT_NEW(run, loop_state, .items = items);
    value loop_name = value_string(string_borrow(run, "loop", PROMPT_TEMPLATE));
    bool finished_a_pass = false; // Jinja runs `else` unless one reached its end
    for (size_t i = 0; i < items->count; i++) {
        loop->index = i;
        begin_pass(run, pass, node, list_at(items, i));
        dict_add(run, &pass->variables, loop_name, (value){.kind = VALUE_LOOP, .loop = loop});
        size_t effects = run->namespace_writes + out->length;
        flow ending = execute_statements(run, pass, node->body, out);
        finished_a_pass |= ending == FLOW_ONWARD;
        // After a pass that ignored its item and did nothing, the rest would do the same. Templates
        // that test a flag in place of `break`, as Gemma 4's does, are quadratic without this.
        bool was_idle = !pass->was_read && !loop->was_read &&
                        node->target->kind == EXPRESSION_NAME &&
                        effects == run->namespace_writes + out->length;
        if (ending == FLOW_BREAK || was_idle)
            break;
    }
    if (finished_a_pass || !node->otherwise)
        return FLOW_ONWARD;
    return execute_statements(run, scope_new(run, names), node->otherwise, out);
}

static flow execute_statement(context *run, scope *names, const statement *node, string *out) {
    switch (node->kind) {
    case STATEMENT_OUTPUT:
        string_append(run, out, print_str(run, evaluate_expression(run, names, node->subject)));
        break;
    case STATEMENT_IF: {
        bool holds = value_is_true(evaluate_expression(run, names, node->condition));
        return execute_statements(run, names, holds ? node->body : node->otherwise, out);
    }
    case STATEMENT_FOR:
        return execute_for(run, names, node, out);
    case STATEMENT_SET:
        assign(run, names, node->target, evaluate_expression(run, names, node->subject));
        break;
    case STATEMENT_SCOPE:
        return execute_statements(run, scope_new(run, names), node->body, out);
    case STATEMENT_BREAK:
        return FLOW_BREAK;
    case STATEMENT_CONTINUE:
        return FLOW_CONTINUE;
    }
    return FLOW_ONWARD;
}

flow execute_statements(context *run, scope *names, const statement *node, string *out) {
    flow ending = FLOW_ONWARD;
    context_enter(run);
    for (; node && ending == FLOW_ONWARD; node = node->next)
        ending = execute_statement(run, names, node, out);
    context_leave(run);
    return ending;
}

string *execute_to_string(context *run, scope *names, const statement *body) {
    string *out = string_new(run);
    execute_statements(run, names, body, out);
    return out;
}
