// Truth, equality, order and iteration of values, and the lists that hold them.
#include "text/jinja/value.h"

const char *value_type_name(value subject) {
    static const char *const kinds[] = {"Undefined", "NoneType", "bool",    "int",  "float",
                                        "huge int",  "str",      "list",    "dict", "Namespace",
                                        "loop",      "Macro",    "function"};
    static const char *const lists[] = {"list", "tuple", "range", "dict view", "generator"};
    return subject.kind == VALUE_LIST ? lists[subject.items->type] : kinds[subject.kind];
}

void value_reject(context *run, value subject, const char *wanted) {
    if (subject.kind == VALUE_UNDEFINED && subject.text)
        context_fail(run, "'%.*s' is undefined", STRING_SHOWN(subject.text));
    context_fail(run, "expected %s, got %s", wanted, value_type_name(subject));
}

string *value_expect_string(context *run, value subject) {
    if (subject.kind != VALUE_STRING)
        value_reject(run, subject, "a string");
    return subject.text;
}

int64_t value_expect_integer(context *run, value subject) {
    if (!value_is_integral(subject))
        value_reject(run, subject, "an integer");
    return subject.integer;
}

bool value_is_true(value subject) {
    switch (subject.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE:
        return false;
    case VALUE_BOOLEAN:
    case VALUE_INTEGER:
    case VALUE_FLOAT:
        return value_real(subject) != 0;
    case VALUE_STRING:
        return subject.text->length > 0;
    case VALUE_LIST:
        return subject.items->count > 0 || subject.items->type == LIST_GENERATOR;
    case VALUE_DICT:
        return subject.entries->count > 0;
    default:
        return true;
    }
}

static size_t count_equal_items(context *run, const list *left, const list *right) {
    size_t count = 0;
    context_enter(run);
    while (count < MIN(left->count, right->count) &&
           value_equals(run, list_at(left, count), list_at(right, count)))
        count++;
    context_leave(run);
    return count;
}

static bool dict_equals(context *run, const dict *left, const dict *right) {
    bool equal = left->count == right->count;
    context_enter(run);
    for (size_t i = 0; equal && i < left->count; i++) {
        const value *other = dict_find(run, right, left->pairs[i].key);
        equal = other && value_equals(run, left->pairs[i].item, *other);
    }
    context_leave(run);
    return equal;
}

bool value_equals(context *run, value left, value right) {
    context_spend(run, 1);
    if (value_is_integral(left) && value_is_integral(right))
        return left.integer == right.integer;
    if (value_is_number(left) && value_is_number(right))
        return value_real(left) == value_real(right);
    if (left.kind != right.kind)
        return false;
    switch (left.kind) {
    case VALUE_DIGITS:
    case VALUE_STRING:
        if (left.text->length == right.text->length)
            context_spend_bytes(run, left.text->length);
        return string_equals(left.text, right.text);
    case VALUE_LIST:
        return left.items->type == right.items->type && left.items->count == right.items->count &&
               count_equal_items(run, left.items, right.items) == left.items->count;
    case VALUE_DICT:
        return left.entries == right.entries || dict_equals(run, left.entries, right.entries);
    case VALUE_NAMESPACE:
        return left.entries == right.entries;
    case VALUE_LOOP:
        return left.loop == right.loop;
    case VALUE_MACRO:
        return left.macro == right.macro;
    case VALUE_FUNCTION:
        return left.function == right.function;
    default:
        return true;
    }
}

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

static int list_compare(context *run, const list *left, const list *right) {
    size_t same = count_equal_items(run, left, right);
    if (same == MIN(left->count, right->count))
        return ORDER(left->count, right->count);
    context_enter(run);
    int order = value_compare(run, list_at(left, same), list_at(right, same));
    context_leave(run);
    return order;
}

int value_compare(context *run, value left, value right) {
    context_spend(run, 1);
    if (value_is_integral(left) && value_is_integral(right))
        return ORDER(left.integer, right.integer);
    if (value_is_number(left) && value_is_number(right))
        return ORDER(value_real(left), value_real(right));
    if (left.kind == VALUE_STRING && right.kind == VALUE_STRING) {
        size_t shared = MIN(left.text->length, right.text->length);
        context_spend_bytes(run, shared);
        int order = memcmp(left.text->bytes, right.text->bytes, shared);
        return order ? order : ORDER(left.text->length, right.text->length);
    }
    if (left.kind == VALUE_LIST && right.kind == VALUE_LIST)
        return list_compare(run, left.items, right.items);
    context_fail(run, "%s and %s have no order", value_type_name(left), value_type_name(right));
}

size_t value_length(context *run, value subject) {
    if (subject.kind == VALUE_UNDEFINED)
        return 0;
    if (subject.kind == VALUE_STRING)
        return string_count(run, subject.text);
    if (subject.kind == VALUE_LIST && subject.items->type != LIST_GENERATOR)
        return subject.items->count;
    if (subject.kind == VALUE_DICT)
        return subject.entries->count;
    if (subject.kind == VALUE_LOOP)
        return subject.loop->items->count;
    value_reject(run, subject, "something with a length");
}

list *value_iterate(context *run, value subject) {
    if (subject.kind == VALUE_LIST)
        return subject.items;
    if (subject.kind == VALUE_DICT)
        return dict_list(run, subject.entries, DICT_KEYS, LIST_VIEW);
    list *items = list_new(run, LIST_PLAIN);
    if (subject.kind == VALUE_UNDEFINED)
        return items;
    if (subject.kind != VALUE_STRING)
        value_reject(run, subject, "something iterable");
    for (size_t at = 0, next; at < subject.text->length; at = next) {
        next = string_next(subject.text, at);
        list_push(run, items, value_string(string_slice(run, subject.text, at, next)));
    }
    return items;
}

list *list_new(context *run, list_type type) {
    return CONTEXT_NEW(run, list, .type = type);
}

void list_push(context *run, list *items, value item) {
    if (items->spare == 0) {
        items->spare = items->count + 2;
        value *grown = context_allocate(run, items->count + items->spare, sizeof *grown);
        if (items->count)
            memcpy(grown, items->values, items->count * sizeof *grown);
        items->values = grown;
    }
    items->values[items->count++] = item;
    items->spare--;
}

void list_extend(context *run, list *items, const list *more) {
    for (size_t i = 0; i < more->count; i++)
        list_push(run, items, list_at(more, i));
}

// The C library's sort is not stable, and a failed comparison could not jump out of it.
static void merge_sort(context *run, dict_entry *pairs, dict_entry *scratch, size_t count,
                       bool reverse) {
    if (count < 2)
        return;
    size_t half = count / 2;
    merge_sort(run, pairs, scratch, half, reverse);
    merge_sort(run, pairs + half, scratch, count - half, reverse);
    memcpy(scratch, pairs, half * sizeof *pairs);
    for (size_t left = 0, right = half, out = 0; left < half; out++) {
        int order = right < count ? value_compare(run, pairs[right].key, scratch[left].key) : 0;
        pairs[out] = (reverse ? order > 0 : order < 0) ? pairs[right++] : scratch[left++];
    }
}

list *list_sort(context *run, const list *items, const list *keys, bool reverse) {
    size_t count = items->count;
    dict_entry *pairs = context_allocate(run, count, 2 * sizeof *pairs);
    for (size_t i = 0; i < count; i++)
        pairs[i] = (dict_entry){list_at(keys, i), list_at(items, i)};
    merge_sort(run, pairs, pairs + count, count, reverse);
    list *sorted = list_new(run, LIST_PLAIN);
    for (size_t i = 0; i < count; i++)
        list_push(run, sorted, pairs[i].item);
    return sorted;
}
