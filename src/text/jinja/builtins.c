// Finding builtins and reading their arguments.
#include "text/jinja/builtins.h"

const builtin *builtin_find(const builtin *table, const string *name) {
    for (; table->name && name->length > 0; table++)
        if (table->name[0] == name->bytes[0] && string_is(name, table->name))
            return table;
    return NULL;
}

const builtin *builtin_filter(const string *name) {
    const builtin *found = builtin_find(jinja_scalar_filters, name);
    return found ? found : builtin_find(jinja_sequence_filters, name);
}

const builtin *builtin_method(value subject, const string *name) {
    switch (subject.kind) {
    case VALUE_STRING:
        return builtin_find(jinja_string_methods, name);
    case VALUE_LIST:
        return builtin_find(jinja_list_methods, name);
    case VALUE_DICT:
        return builtin_find(jinja_dict_methods, name);
    case VALUE_LOOP:
        return builtin_find(jinja_loop_methods, name);
    default:
        return NULL;
    }
}

value builtin_bind(context *run, const builtin *entry, value self) {
    return (value){.kind = VALUE_FUNCTION, .function = CONTEXT_NEW(run, function, entry, self)};
}

value builtin_apply(const builtin *entry, value self, invocation call) {
    call.self = self;
    call.variant = entry->variant;
    context_enter(call.run);
    value result = entry->apply(&call);
    context_leave(call.run);
    return result;
}

static const value *find_argument(const invocation *call, size_t position, const char *name) {
    if (position < call->positional.count)
        return &call->positional.values[position];
    string key = string_view(name, strlen(name), PROMPT_TEMPLATE);
    return dict_find(call->run, &call->named, value_string(&key));
}

value argument_or(const invocation *call, size_t position, const char *name, value fallback) {
    const value *found = find_argument(call, position, name);
    return found ? *found : fallback;
}

value argument_required(const invocation *call, size_t position, const char *name) {
    const value *found = find_argument(call, position, name);
    if (!found)
        context_fail(call->run, "the argument '%s' is missing", name);
    return *found;
}

value argument_optional(const invocation *call, size_t position, const char *name) {
    return argument_or(call, position, name, value_none());
}

bool argument_flag(const invocation *call, size_t position, const char *name) {
    return value_is_true(argument_optional(call, position, name));
}

int64_t argument_integer(const invocation *call, size_t position, const char *name,
                         int64_t fallback) {
    value given = argument_optional(call, position, name);
    return given.kind == VALUE_NONE ? fallback : value_expect_integer(call->run, given);
}

string *argument_string(const invocation *call, size_t position, const char *name) {
    value given = argument_optional(call, position, name);
    return given.kind == VALUE_NONE ? NULL : value_expect_string(call->run, given);
}
