// Evaluating expressions and calling macros.
#include "text/jinja/evaluator.h"

scope *scope_new(context *run, scope *outer) {
    return CONTEXT_NEW(run, scope, .outer = outer);
}

static value look_up(context *run, scope *names, string *name) {
    for (; names; names = names->outer) {
        const value *found = dict_find(run, &names->variables, value_string(name));
        if (!found)
            continue;
        names->was_read = true;
        if (found->kind == VALUE_LOOP)
            found->loop->was_read = true;
        return *found;
    }
    const builtin *global = builtin_find(jinja_globals, name);
    return global ? builtin_bind(run, global, value_none()) : value_undefined(name);
}

static value evaluate_list(context *run, scope *names, const expression *node) {
    list *items = list_new(run, node->kind == EXPRESSION_TUPLE ? LIST_TUPLE : LIST_PLAIN);
    for (const expression *item = node->items; item; item = item->next)
        list_push(run, items, evaluate_expression(run, names, item));
    return value_list(items);
}

static value evaluate_dict(context *run, scope *names, const expression *node) {
    dict *entries = dict_new(run);
    for (const expression *pair = node->items; pair; pair = pair->next->next) {
        value key = evaluate_expression(run, names, pair);
        dict_set(run, entries, key, evaluate_expression(run, names, pair->next));
    }
    return value_dict(entries);
}

static void spread_dict(context *run, dict *named, value given) {
    if (given.kind != VALUE_DICT)
        value_reject(run, given, "a mapping");
    for (size_t i = 0; i < given.entries->count; i++) {
        dict_entry pair = given.entries->pairs[i];
        dict_set(run, named, value_string(value_expect_string(run, pair.key)), pair.item);
    }
}

static invocation evaluate_arguments(context *run, scope *names, const expression *node) {
    invocation call = {.run = run};
    for (const expression *argument = node->items; argument; argument = argument->next) {
        value given = evaluate_expression(run, names, argument);
        if (argument->passed_as == ARGUMENT_POSITIONAL)
            list_push(run, &call.positional, given);
        else if (argument->passed_as == ARGUMENT_NAMED)
            dict_set(run, &call.named, value_string(argument->keyword), given);
        else if (argument->passed_as == ARGUMENT_SPREAD_LIST)
            list_extend(run, &call.positional, value_iterate(run, given));
        else
            spread_dict(run, &call.named, given);
    }
    run->line = node->line;
    return call;
}

static void define(context *run, scope *names, const char *name, value given) {
    dict_set(run, &names->variables, value_string(string_borrow(run, name, PROMPT_TEMPLATE)),
             given);
}

// Gives a macro the arguments that none of its parameters took, if it asks for them.
static void bind_extras(const invocation *call, const expression *definition, size_t taken,
                        scope *locals) {
    context *run = call->run;
    list *varargs = list_new(run, LIST_TUPLE);
    for (size_t i = taken; i < call->positional.count; i++)
        list_push(run, varargs, list_at(&call->positional, i));
    dict *kwargs = dict_new(run);
    for (size_t i = 0; i < call->named.count; i++) {
        dict_entry pair = call->named.pairs[i];
        if ((definition->uses & USES_CALLER) && string_is(pair.key.text, "caller"))
            dict_set(run, &locals->variables, pair.key, pair.item);
        else if (!dict_find(run, &locals->variables, pair.key))
            dict_add(run, kwargs, pair.key, pair.item);
    }
    if ((varargs->count && !(definition->uses & USES_VARARGS)) ||
        (kwargs->count && !(definition->uses & USES_KWARGS)))
        context_fail(run, "the macro '%.*s' got an argument that it does not take",
                     STRING_SHOWN(definition->name));
    if (definition->uses & USES_VARARGS)
        define(run, locals, "varargs", value_list(varargs));
    if (definition->uses & USES_KWARGS)
        define(run, locals, "kwargs", value_dict(kwargs));
}

static value call_macro(const macro *callee, const invocation *call) {
    context *run = call->run;
    scope *locals = scope_new(run, callee->home);
    size_t position = 0;
    for (const expression *parameter = callee->definition->items; parameter;
         parameter = parameter->next, position++) {
        value name = value_string(parameter->name);
        const value *given = position < call->positional.count ? &call->positional.values[position]
                                                               : dict_find(run, &call->named, name);
        dict_set(run, &locals->variables, name,
                 given              ? *given
                 : parameter->other ? evaluate_expression(run, locals, parameter->other)
                                    : value_undefined(parameter->name));
    }
    bind_extras(call, callee->definition, position, locals);
    return value_string(execute_to_string(run, locals, callee->definition->body));
}

static value evaluate_call(context *run, scope *names, const expression *node, value subject) {
    invocation call = evaluate_arguments(run, names, node);
    if (node->kind == EXPRESSION_BUILTIN) {
        if (!node->entry)
            context_fail(run, "there is no filter or test named '%.*s'", STRING_SHOWN(node->name));
        return builtin_apply(node->entry, subject, call);
    }
    if (subject.kind == VALUE_MACRO)
        return call_macro(subject.macro, &call);
    if (subject.kind != VALUE_FUNCTION)
        value_reject(run, subject, "something to call");
    return builtin_apply(subject.function->entry, subject.function->self, call);
}

static value evaluate_operations(context *run, scope *names, const expression *node, value left) {
    for (const expression *link = node->items; link; link = link->next) {
        value right = evaluate_expression(run, names, link->subject);
        value result = operator_apply(run, link->operation, left, right);
        if (node->kind == EXPRESSION_OPERATIONS || !link->next)
            left = result;
        else if (value_is_true(result))
            left = right;
        else
            return result;
    }
    return left;
}

// The expressions that start by evaluating their subject.
static value evaluate_with_subject(context *run, scope *names, const expression *node) {
    value subject = evaluate_expression(run, names, node->subject);
    switch (node->kind) {
    case EXPRESSION_ATTRIBUTE:
        return access_attribute(run, subject, node->name);
    case EXPRESSION_ITEM:
        return access_item(run, subject, evaluate_expression(run, names, node->other));
    case EXPRESSION_SLICE: {
        const list *bounds = evaluate_list(run, names, node).items;
        return access_slice(run, subject, list_at(bounds, 0), list_at(bounds, 1),
                            list_at(bounds, 2));
    }
    case EXPRESSION_CALL:
    case EXPRESSION_BUILTIN:
        return evaluate_call(run, names, node, subject);
    case EXPRESSION_NOT:
        return value_boolean(!value_is_true(subject));
    case EXPRESSION_AND:
        return value_is_true(subject) ? evaluate_expression(run, names, node->other) : subject;
    case EXPRESSION_OR:
        return value_is_true(subject) ? subject : evaluate_expression(run, names, node->other);
    case EXPRESSION_SIGN:
        if (!value_is_number(subject))
            value_reject(run, subject, "a number");
        return operator_apply(run, OPERATOR_MULTIPLY, subject, node->literal);
    default:
        return evaluate_operations(run, names, node, subject);
    }
}

static value evaluate_by_kind(context *run, scope *names, const expression *node) {
    switch (node->kind) {
    case EXPRESSION_LITERAL:
        return node->literal;
    case EXPRESSION_NAME:
        return look_up(run, names, node->name);
    case EXPRESSION_LIST:
    case EXPRESSION_TUPLE:
        return evaluate_list(run, names, node);
    case EXPRESSION_DICT:
        return evaluate_dict(run, names, node);
    case EXPRESSION_CHOICE: {
        bool holds = value_is_true(evaluate_expression(run, names, node->condition));
        return evaluate_expression(run, names, holds ? node->subject : node->other);
    }
    case EXPRESSION_CAPTURE:
        return value_string(execute_to_string(run, scope_new(run, names), node->body));
    case EXPRESSION_MACRO:
        return (value){.kind = VALUE_MACRO, .macro = CONTEXT_NEW(run, macro, node, names)};
    default:
        return evaluate_with_subject(run, names, node);
    }
}

value evaluate_expression(context *run, scope *names, const expression *node) {
    run->line = node->line;
    context_enter(run);
    value result = evaluate_by_kind(run, names, node);
    context_leave(run);
    return result;
}
