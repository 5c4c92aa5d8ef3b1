// Attributes, items and slices.
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

static value loop_attribute(const loop_state *loop, string *name) {
    int64_t index = (int64_t)loop->index;
    int64_t count = (int64_t)loop->items->count;
    const struct {
        const char *name;
        value result;
    } attributes[] = {
        {"index0", value_integer(index)},
        {"first", value_boolean(index == 0)},
        {"last", value_boolean(index == count - 1)},
        {"index", value_integer(index + 1)},
        {"length", value_integer(count)},
        {"revindex", value_integer(count - index)},
        {"revindex0", value_integer(count - index - 1)},
        {"depth", value_integer(1)},
        {"depth0", value_integer(0)},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (string_is(name, attributes[i].name))
            return attributes[i].result;
    if (index > 0 && string_is(name, "previtem"))
        return list_at(loop->items, loop->index - 1);
    if (index < count - 1 && string_is(name, "nextitem"))
        return list_at(loop->items, loop->index + 1);
    return value_undefined(name);
}

static const value *find_entry(context *run, value subject, value key) {
    if (subject.kind == VALUE_UNDEFINED)
        value_reject(run, subject, "something with attributes");
    bool has_entries = subject.kind == VALUE_DICT || subject.kind == VALUE_NAMESPACE;
    return has_entries ? dict_find(run, subject.entries, key) : NULL;
}

value access_attribute(context *run, value subject, string *name) {
    const builtin *method = builtin_method(subject, name);
    if (method)
        return builtin_bind(run, method, subject);
    if (subject.kind == VALUE_LOOP)
        return loop_attribute(subject.loop, name);
    const value *found = find_entry(run, subject, value_string(name));
    return found ? *found : value_undefined(name);
}

static bool is_indexable(value subject) {
    return subject.kind == VALUE_STRING ||
           (subject.kind == VALUE_LIST && subject.items->type <= LIST_RANGE);
}

static value character_at(context *run, const string *text, int64_t index) {
    size_t start = string_offset(run, text, index);
    // An index before the start is clamped, as is the one after it.
    if (start == text->length || (index < -1 && string_offset(run, text, index + 1) == 0))
        return value_undefined(NULL);
    return value_string(string_slice(run, text, start, string_next(text, start)));
}

value access_item(context *run, value subject, value key) {
    const value *found = find_entry(run, subject, key);
    if (found)
        return *found;
    if (key.kind == VALUE_STRING)
        return access_attribute(run, subject, key.text);
    if (!is_indexable(subject) || !value_is_integral(key))
        return value_undefined(NULL);
    if (subject.kind == VALUE_STRING)
        return character_at(run, subject.text, key.integer);
    int64_t count = (int64_t)subject.items->count;
    int64_t index = key.integer < 0 ? key.integer + count : key.integer;
    return index >= 0 && index < count ? list_at(subject.items, (size_t)index)
                                       : value_undefined(NULL);
}

static int64_t slice_bound(context *run, value bound, int64_t count, int64_t step, int64_t absent) {
    if (bound.kind == VALUE_NONE)
        return absent;
    int64_t index = value_expect_integer(run, bound);
    int64_t lowest = step < 0 ? -1 : 0;
    return MAX(lowest, MIN(index < 0 ? index + count : index, count + lowest));
}

static list *slice_list(context *run, const list *items, value start, value stop, int64_t step) {
    int64_t count = (int64_t)items->count;
    step = MAX(-count - 1, MIN(step, count + 1));
    int64_t first = slice_bound(run, start, count, step, step < 0 ? count - 1 : 0);
    int64_t end = slice_bound(run, stop, count, step, step < 0 ? -1 : count);
    list *part = list_new(run, items->type == LIST_TUPLE ? LIST_TUPLE : LIST_PLAIN);
    if (step == 1 && first < end && items->type != LIST_RANGE) {
        part->values = items->values + first;
        part->count = (size_t)(end - first);
        return part;
    }
    for (int64_t i = first; step < 0 ? i > end : i < end; i += step)
        list_push(run, part, list_at(items, (size_t)i));
    return part;
}

static size_t slice_offset(context *run, const string *text, value bound, size_t absent) {
    return bound.kind == VALUE_NONE ? absent
                                    : string_offset(run, text, value_expect_integer(run, bound));
}

value access_slice(context *run, value subject, value start, value stop, value step) {
    if (!is_indexable(subject))
        value_reject(run, subject, "something to slice");
    int64_t stride = step.kind == VALUE_NONE ? 1 : value_expect_integer(run, step);
    if (stride == 0)
        context_fail(run, "a slice's step cannot be zero");
    if (subject.kind == VALUE_STRING && stride == 1) {
        size_t first = slice_offset(run, subject.text, start, 0);
        size_t end = slice_offset(run, subject.text, stop, subject.text->length);
        return value_string(string_slice(run, subject.text, first, MAX(first, end)));
    }
    list *part = slice_list(run, value_iterate(run, subject), start, stop, stride);
    if (subject.kind == VALUE_LIST)
        return value_list(part);
    string *out = string_new(run);
    for (size_t i = 0; i < part->count; i++)
        string_append(run, out, list_at(part, i).text);
    return value_string(out);
}
