// The filters that work on sequences and mappings.
#include <ctype.h>
#include <stdlib.h>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

#define BY_NAME_ONLY SIZE_MAX

static const list *self_items(const invocation *call) {
    const list *items = value_iterate(call->run, call->self);
    context_spend(call->run, items->count);
    return items;
}

// Follows a path such as "function.name" or "parts.0". A path of none leads to the item itself.
static value follow_path(context *run, value item, value path) {
    if (path.kind != VALUE_STRING)
        return path.kind == VALUE_NONE ? item : access_item(run, item, path);
    string dot = string_view(".", 1, PROMPT_TEMPLATE);
    for (size_t start = 0, end; start <= path.text->length; start = end + 1) {
        end = string_find(run, path.text, &dot, start);
        end = MIN(end, path.text->length);
        bool is_whole = end - start == path.text->length;
        value key = is_whole ? path : value_string(string_slice(run, path.text, start, end));
        if (start < end && isdigit((uint8_t)key.text->bytes[0]))
            key = value_integer(strtoll(string_terminated(run, key.text), NULL, 10));
        item = access_item(run, item, key);
    }
    return item;
}

static list *comparison_keys(context *run, const list *items, value path, bool case_sensitive) {
    list *keys = list_new(run, LIST_PLAIN);
    for (size_t i = 0; i < items->count; i++) {
        value key = follow_path(run, list_at(items, i), path);
        if (key.kind == VALUE_STRING && !case_sensitive)
            key = value_string(string_change_case(run, key.text, CASE_LOWER));
        list_push(run, keys, key);
    }
    return keys;
}

// For the filters whose arguments from `position` on are case_sensitive and attribute.
static list *requested_keys(const invocation *call, const list *items, size_t position) {
    return comparison_keys(call->run, items, argument_optional(call, position + 1, "attribute"),
                           argument_flag(call, position, "case_sensitive"));
}

static value filter_length(const invocation *call) {
    return value_integer((int64_t)value_length(call->run, call->self));
}

static value filter_list(const invocation *call) {
    list *items = list_new(call->run, LIST_PLAIN);
    list_extend(call->run, items, self_items(call));
    return value_list(items);
}

static value filter_end(const invocation *call) {
    if (call->self.kind == VALUE_STRING)
        return access_item(call->run, call->self, value_integer(call->variant));
    const list *items = value_iterate(call->run, call->self);
    if (items->count == 0)
        return value_undefined(NULL);
    return list_at(items, call->variant < 0 ? items->count - 1 : 0);
}

static value filter_reverse(const invocation *call) {
    if (call->self.kind == VALUE_STRING)
        return access_slice(call->run, call->self, value_none(), value_none(), value_integer(-1));
    const list *items = self_items(call);
    list *reversed =
        list_new(call->run, items->type == LIST_GENERATOR ? LIST_PLAIN : LIST_GENERATOR);
    for (size_t i = items->count; i > 0; i--)
        list_push(call->run, reversed, list_at(items, i - 1));
    return value_list(reversed);
}

static value filter_join(const invocation *call) {
    context *run = call->run;
    const list *items = self_items(call);
    const string *separator = print_str(run, argument_or(call, 0, "d", value_undefined(NULL)));
    value path = argument_optional(call, 1, "attribute");
    string *out = string_new(run);
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            string_append(run, out, separator);
        string_append(run, out, print_str(run, follow_path(run, list_at(items, i), path)));
    }
    return value_string(out);
}

static list *self_pairs(const invocation *call) {
    if (call->self.kind != VALUE_DICT)
        value_reject(call->run, call->self, "a mapping");
    return dict_list(call->run, call->self.entries, DICT_ITEMS, LIST_GENERATOR);
}

static value filter_items(const invocation *call) {
    bool is_undefined = call->self.kind == VALUE_UNDEFINED;
    return value_list(is_undefined ? list_new(call->run, LIST_GENERATOR) : self_pairs(call));
}

static value filter_dictsort(const invocation *call) {
    const list *pairs = self_pairs(call);
    const string *by = argument_string(call, 1, "by");
    const list *keys =
        comparison_keys(call->run, pairs, value_integer(by && string_is(by, "value")),
                        argument_flag(call, 0, "case_sensitive"));
    return value_list(list_sort(call->run, pairs, keys, argument_flag(call, 2, "reverse")));
}

static value filter_sort(const invocation *call) {
    const list *items = self_items(call);
    return value_list(list_sort(call->run, items, requested_keys(call, items, 1),
                                argument_flag(call, 0, "reverse")));
}

static value filter_extreme(const invocation *call) {
    const list *items = self_items(call);
    if (items->count == 0)
        return value_undefined(NULL);
    return list_at(list_sort(call->run, items, requested_keys(call, items, 0), call->variant), 0);
}

static value filter_unique(const invocation *call) {
    const list *items = self_items(call);
    const list *keys = requested_keys(call, items, 0);
    dict firsts = {0};
    for (size_t i = 0; i < items->count; i++)
        if (!dict_find(call->run, &firsts, list_at(keys, i)))
            dict_add(call->run, &firsts, list_at(keys, i), list_at(items, i));
    return value_list(dict_list(call->run, &firsts, DICT_VALUES, LIST_GENERATOR));
}

static value filter_sum(const invocation *call) {
    const list *items = self_items(call);
    value path = argument_optional(call, 0, "attribute");
    value sum = argument_or(call, 1, "start", value_integer(0));
    for (size_t i = 0; i < items->count; i++)
        sum = operator_apply(call->run, OPERATOR_ADD, sum,
                             follow_path(call->run, list_at(items, i), path));
    return sum;
}

// Applies the filter or test that the argument at `position` names, with the arguments after it.
static value apply_named(const invocation *call, size_t position, bool is_test, value item) {
    const string *name = value_expect_string(call->run, argument_required(call, position, "name"));
    const builtin *entry = is_test ? builtin_find(jinja_tests, name) : builtin_filter(name);
    if (!entry || position >= call->positional.count)
        context_fail(call->run, "there is no %s named '%.*s'", is_test ? "test" : "filter",
                     STRING_SHOWN(name));
    invocation inner = *call;
    inner.positional.values += position + 1;
    inner.positional.count -= position + 1;
    return builtin_apply(entry, item, inner);
}

static value map_item(const invocation *call, value item) {
    if (call->positional.count > 0)
        return apply_named(call, 0, false, item);
    item = follow_path(call->run, item, argument_required(call, BY_NAME_ONLY, "attribute"));
    value fallback = argument_optional(call, BY_NAME_ONLY, "default");
    return item.kind == VALUE_UNDEFINED && fallback.kind != VALUE_NONE ? fallback : item;
}

static value filter_map(const invocation *call) {
    list *mapped = list_new(call->run, LIST_GENERATOR);
    const list *items = value_is_true(call->self) ? self_items(call) : &(list){0};
    for (size_t i = 0; i < items->count; i++)
        list_push(call->run, mapped, map_item(call, list_at(items, i)));
    return value_list(mapped);
}

enum { SELECT_REJECTS = 1, SELECT_BY_ATTRIBUTE = 2 };

static value filter_select(const invocation *call) {
    bool by_attribute = call->variant & SELECT_BY_ATTRIBUTE;
    bool wanted = !(call->variant & SELECT_REJECTS);
    size_t test_position = by_attribute ? 1 : 0;
    value path = by_attribute ? argument_required(call, 0, "attribute") : value_none();
    list *kept = list_new(call->run, LIST_GENERATOR);
    const list *items = value_is_true(call->self) ? self_items(call) : &(list){0};
    for (size_t i = 0; i < items->count; i++) {
        value verdict = follow_path(call->run, list_at(items, i), path);
        if (test_position < call->positional.count)
            verdict = apply_named(call, test_position, true, verdict);
        if (value_is_true(verdict) == wanted)
            list_push(call->run, kept, list_at(items, i));
    }
    return value_list(kept);
}

const builtin jinja_sequence_filters[] = {
    {"count", filter_length, 0},
    {"dictsort", filter_dictsort, 0},
    {"first", filter_end, 0},
    {"items", filter_items, 0},
    {"join", filter_join, 0},
    {"last", filter_end, -1},
    {"length", filter_length, 0},
    {"list", filter_list, 0},
    {"map", filter_map, 0},
    {"max", filter_extreme, true},
    {"min", filter_extreme, false},
    {"reject", filter_select, SELECT_REJECTS},
    {"rejectattr", filter_select, SELECT_REJECTS | SELECT_BY_ATTRIBUTE},
    {"reverse", filter_reverse, 0},
    {"select", filter_select, 0},
    {"selectattr", filter_select, SELECT_BY_ATTRIBUTE},
    {"sort", filter_sort, 0},
    {"sum", filter_sum, 0},
    {"unique", filter_unique, 0},
    {NULL, NULL, 0},
};
