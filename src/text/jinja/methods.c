// Python's methods of strings, lists and dicts. As in the sandbox, none changes its object.
#include <utf8proc.h>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

static string *required_string(const invocation *call, size_t position, const char *name) {
    return value_expect_string(call->run, argument_required(call, position, name));
}

static value method_strip(const invocation *call) {
    return value_string(
        string_strip(call->run, call->self.text, argument_string(call, 0, "chars"), call->variant));
}

static value method_case(const invocation *call) {
    return value_string(string_change_case(call->run, call->self.text, call->variant));
}

static value method_replace(const invocation *call) {
    return value_string(string_replace(call->run, call->self.text, required_string(call, 0, "old"),
                                       required_string(call, 1, "new"),
                                       argument_integer(call, 2, "count", -1)));
}

// The part of the string that a search's optional start and end select.
static string *searched_part(const invocation *call) {
    return access_slice(call->run, call->self, argument_optional(call, 1, "start"),
                        argument_optional(call, 2, "end"), value_none())
        .text;
}

static bool has_affix(context *run, const string *text, const string *affix, int end) {
    context_spend_bytes(run, affix->length);
    return affix->length <= text->length &&
           memcmp(text->bytes + (end == STRING_END ? text->length - affix->length : 0),
                  affix->bytes, affix->length) == 0;
}

static value method_has_affix(const invocation *call) {
    const string *text = searched_part(call);
    value given = argument_required(call, 0, "affix");
    bool is_tuple = given.kind == VALUE_LIST && given.items->type == LIST_TUPLE;
    const list *choices = is_tuple ? given.items : &(list){.values = &given, .count = 1};
    for (size_t i = 0; i < choices->count; i++)
        if (has_affix(call->run, text, value_expect_string(call->run, list_at(choices, i)),
                      call->variant))
            return value_boolean(true);
    return value_boolean(false);
}

static value method_remove_affix(const invocation *call) {
    const string *text = call->self.text;
    const string *affix = required_string(call, 0, "affix");
    if (!has_affix(call->run, text, affix, call->variant))
        return call->self;
    size_t start = call->variant == STRING_START ? affix->length : 0;
    return value_string(string_slice(call->run, text, start, start + text->length - affix->length));
}

static size_t find_from(context *run, const string *text, const string *part, int end) {
    return end == STRING_END ? string_find_last(run, text, part, text->length)
                             : string_find(run, text, part, 0);
}

static value method_find(const invocation *call) {
    const string *text = searched_part(call);
    size_t match = find_from(call->run, text, required_string(call, 0, "sub"), call->variant);
    if (match == STRING_NOT_FOUND)
        return value_integer(-1);
    string before = *call->self.text;
    before.length = (size_t)(text->bytes - before.bytes) + match;
    return value_integer((int64_t)string_count(call->run, &before));
}

static value method_index(const invocation *call) {
    value index = method_find(call);
    if (index.integer < 0)
        context_fail(call->run, "substring not found");
    return index;
}

static value method_count(const invocation *call) {
    const string *text = searched_part(call);
    const string *part = required_string(call, 0, "sub");
    if (part->length == 0)
        return value_integer((int64_t)string_count(call->run, text) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = string_find(call->run, text, part, at)) != STRING_NOT_FOUND;
         at += part->length)
        count++;
    return value_integer(count);
}

static void push_part(context *run, list *parts, const string *text, size_t start, size_t end) {
    list_push(run, parts, value_string(string_slice(run, text, start, end)));
}

static size_t find_space(context *run, const string *text, int end) {
    for (size_t i = 0; i < text->length; i++) {
        size_t at = end == STRING_END ? text->length - 1 - i : i;
        context_spend(run, 1);
        if (code_is_space(string_code_at(text, at)))
            return at;
    }
    return STRING_NOT_FOUND;
}

static value method_split(const invocation *call) {
    context *run = call->run;
    const string *separator = argument_string(call, 0, "sep");
    int64_t limit = argument_integer(call, 1, "maxsplit", -1);
    int end = call->variant;
    if (separator && separator->length == 0)
        context_fail(run, "the separator is empty");
    list *parts = list_new(run, LIST_PLAIN);
    string *rest = call->self.text;
    for (;; limit -= limit > 0) {
        if (!separator)
            rest = string_strip(run, rest, NULL, end);
        if (limit == 0)
            break;
        size_t match =
            separator ? find_from(run, rest, separator, end) : find_space(run, rest, end);
        if (match == STRING_NOT_FOUND)
            break;
        size_t past = separator ? match + separator->length : string_next(rest, match);
        string *before = string_slice(run, rest, 0, match);
        string *after = string_slice(run, rest, past, rest->length);
        list_push(run, parts, value_string(end == STRING_END ? after : before));
        rest = end == STRING_END ? before : after;
    }
    if (separator || rest->length > 0)
        list_push(run, parts, value_string(rest));
    if (end == STRING_START)
        return value_list(parts);
    return access_slice(run, value_list(parts), value_none(), value_none(), value_integer(-1));
}

static value method_partition(const invocation *call) {
    const string *text = call->self.text;
    const string *separator = required_string(call, 0, "sep");
    size_t match = find_from(call->run, text, separator, call->variant);
    size_t past = match + separator->length;
    if (match == STRING_NOT_FOUND)
        match = past = call->variant == STRING_END ? 0 : text->length;
    list *parts = list_new(call->run, LIST_TUPLE);
    push_part(call->run, parts, text, 0, match);
    push_part(call->run, parts, text, match, past);
    push_part(call->run, parts, text, past, text->length);
    return value_list(parts);
}

static bool is_line_break(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

list *string_split_lines(context *run, const string *text, bool keep_ends) {
    list *lines = list_new(run, LIST_PLAIN);
    size_t start = 0;
    context_spend(run, text->length);
    for (size_t at = 0, next; at < text->length; at = next) {
        next = string_next(text, at);
        if (!is_line_break(string_code_at(text, at)))
            continue;
        next += text->bytes[at] == '\r' && next < text->length && text->bytes[next] == '\n';
        push_part(run, lines, text, start, keep_ends ? next : at);
        start = next;
    }
    if (start < text->length)
        push_part(run, lines, text, start, text->length);
    return lines;
}

static value method_splitlines(const invocation *call) {
    return value_list(
        string_split_lines(call->run, call->self.text, argument_flag(call, 0, "keepends")));
}

static value method_join(const invocation *call) {
    const list *items = value_iterate(call->run, argument_required(call, 0, "iterable"));
    string *out = string_new(call->run);
    context_spend(call->run, items->count);
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            string_append(call->run, out, call->self.text);
        string_append(call->run, out, value_expect_string(call->run, list_at(items, i)));
    }
    return value_string(out);
}

static value method_format(const invocation *call) {
    return value_string(print_braces(call->run, call->self.text, &call->positional, &call->named));
}

enum { CLASS_LETTER = 1, CLASS_DIGIT = 2, CLASS_SPACE = 4 };

static value method_is_class(const invocation *call) {
    const string *text = call->self.text;
    for (size_t at = 0; at < text->length; at = string_next(text, at)) {
        int32_t code = string_code_at(text, at);
        int classes = (code_is_letter(code) ? CLASS_LETTER : 0) |
                      (utf8proc_category(code) == UTF8PROC_CATEGORY_ND ? CLASS_DIGIT : 0) |
                      (code_is_space(code) ? CLASS_SPACE : 0);
        context_spend(call->run, 1);
        if (!(classes & call->variant))
            return value_boolean(false);
    }
    return value_boolean(text->length > 0);
}

const builtin jinja_string_methods[] = {
    {"capitalize", method_case, CASE_CAPITALIZED},
    {"count", method_count, 0},
    {"endswith", method_has_affix, STRING_END},
    {"find", method_find, STRING_START},
    {"format", method_format, 0},
    {"index", method_index, STRING_START},
    {"isalnum", method_is_class, CLASS_LETTER | CLASS_DIGIT},
    {"isalpha", method_is_class, CLASS_LETTER},
    {"isdigit", method_is_class, CLASS_DIGIT},
    {"isspace", method_is_class, CLASS_SPACE},
    {"join", method_join, 0},
    {"lower", method_case, CASE_LOWER},
    {"lstrip", method_strip, STRING_START},
    {"partition", method_partition, STRING_START},
    {"removeprefix", method_remove_affix, STRING_START},
    {"removesuffix", method_remove_affix, STRING_END},
    {"replace", method_replace, 0},
    {"rfind", method_find, STRING_END},
    {"rindex", method_index, STRING_END},
    {"rpartition", method_partition, STRING_END},
    {"rsplit", method_split, STRING_END},
    {"rstrip", method_strip, STRING_END},
    {"split", method_split, STRING_START},
    {"splitlines", method_splitlines, 0},
    {"startswith", method_has_affix, STRING_START},
    {"strip", method_strip, STRING_BOTH_ENDS},
    {"title", method_case, CASE_TITLE},
    {"upper", method_case, CASE_UPPER},
    {NULL, NULL, 0},
};

static value method_list_index(const invocation *call) {
    value wanted = argument_required(call, 0, "value");
    for (size_t i = 0; i < call->self.items->count; i++)
        if (value_equals(call->run, list_at(call->self.items, i), wanted))
            return value_integer((int64_t)i);
    context_fail(call->run, "the value is not in the list");
}

static value method_list_count(const invocation *call) {
    value wanted = argument_required(call, 0, "value");
    int64_t count = 0;
    for (size_t i = 0; i < call->self.items->count; i++)
        count += value_equals(call->run, list_at(call->self.items, i), wanted);
    return value_integer(count);
}

// Nothing can change a list or a dict, so it is its own copy.
static value method_copy(const invocation *call) {
    return call->self;
}

const builtin jinja_list_methods[] = {
    {"copy", method_copy, 0},
    {"count", method_list_count, 0},
    {"index", method_list_index, 0},
    {NULL, NULL, 0},
};

static value method_get(const invocation *call) {
    const value *found =
        dict_find(call->run, call->self.entries, argument_required(call, 0, "key"));
    return found ? *found : argument_optional(call, 1, "default");
}

static value method_view(const invocation *call) {
    return value_list(dict_list(call->run, call->self.entries, call->variant, LIST_VIEW));
}

const builtin jinja_dict_methods[] = {
    {"copy", method_copy, 0},
    {"get", method_get, 0},
    {"items", method_view, DICT_ITEMS},
    {"keys", method_view, DICT_KEYS},
    {"values", method_view, DICT_VALUES},
    {NULL, NULL, 0},
};

static value method_cycle(const invocation *call) {
    if (call->positional.count == 0)
        context_fail(call->run, "there is nothing to cycle through");
    return list_at(&call->positional, call->self.loop->index % call->positional.count);
}

const builtin jinja_loop_methods[] = {
    {"cycle", method_cycle, 0},
    {NULL, NULL, 0},
};
