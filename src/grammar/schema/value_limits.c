#include "grammar/schema/value_limits.h"

#include "grammar/schema/document.h"

enum { MAX_COUNT = 1000 * 1000 * 1000 }; // the most that a grammar can count

static unsigned type_named(json_object *name) {
    static const struct {
        const char *name;
        unsigned types;
    } names[] = {{"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
                 {"number", TYPE_NUMBER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
                 {"object", TYPE_OBJECT}};
    for (size_t i = 0; json_object_is_type(name, json_type_string) && i < COUNT_OF(names); i++)
        if (strcmp(json_object_get_string(name), names[i].name) == 0)
            return names[i].types;
    return 0;
}

static unsigned read_types(compiler *c, json_object *json) {
    json_object *type = json_object_object_get(json, "type");
    unsigned types = type ? type_named(type) : TYPE_ANY;
    for (size_t i = 0; i < json_item_count(type); i++) {
        unsigned named = type_named(json_object_array_get_idx(type, i));
        if (!named)
            document_malformed(c, json, "type");
        types |= named ? named : TYPE_ANY;
    }
    if (!types)
        document_malformed(c, json, "type");
    return types ? types : TYPE_ANY;
}

static int64_t read_count(compiler *c, json_object *json, const char *keyword, int64_t absent) {
    json_object *value = json_object_object_get(json, keyword);
    decimal count = decimal_of_json(c, value);
    if (!count.whole || count.negative || *count.fraction) {
        if (value)
            document_malformed(c, json, keyword);
        return absent;
    }
    if (json_object_get_double(value) <= MAX_COUNT)
        return json_object_get_int64(value);
    if (absent == UNBOUNDED)
        return MAX_COUNT;
    document_pass_over(c, json, keyword, "it is too large");
    return absent;
}

// `inward` is 1 for a lower bound and -1 for an upper one.
static void tighten(number_bound *bound, number_bound other, int inward) {
    if (!other.value.whole)
        return;
    int order = bound->value.whole ? inward * decimal_compare(other.value, bound->value) : 1;
    if (order > 0 || (order == 0 && other.exclusive))
        *bound = other;
}

bool number_may_be_clamped(json_object *value, int direction) {
    return json_object_is_type(value, json_type_int) &&
           (direction > 0 ? json_object_get_uint64(value) == UINT64_MAX
                          : json_object_get_int64(value) == INT64_MIN);
}

static decimal read_number(compiler *c, json_object *json, const char *keyword, int inward) {
    json_object *value = json_object_object_get(json, keyword);
    decimal number = decimal_of_json(c, value);
    if (value && !number.whole)
        document_malformed(c, json, keyword);
    if (number_may_be_clamped(value, inward))
        document_pass_over(c, json, keyword, "it is too large");
    return number;
}

static number_bound read_bound(compiler *c, json_object *json, const char *inclusive,
                               const char *exclusive, int inward) {
    number_bound bound = {read_number(c, json, inclusive, inward)};
    json_object *flag = json_object_object_get(json, exclusive);
    if (json_object_is_type(flag, json_type_boolean)) // as in draft 4
        bound.exclusive = json_object_get_boolean(flag);
    else
        tighten(&bound, (number_bound){read_number(c, json, exclusive, inward), true}, inward);
    return bound;
}

// Zod writes this for an absent value.
static bool is_not_anything(json_object *json) {
    json_object *denied = json_object_object_get(json, "not");
    return json_object_is_type(denied, json_type_object) && !json_object_object_length(denied);
}

value_limits limits_read(compiler *c, json_object *json) {
    value_limits limits = {is_not_anything(json) ? 0 : read_types(c, json)};
    limits.low = read_bound(c, json, "minimum", "exclusiveMinimum", 1);
    limits.high = read_bound(c, json, "maximum", "exclusiveMaximum", -1);
    limits.length.min = read_count(c, json, "minLength", 0);
    limits.length.max = read_count(c, json, "maxLength", UNBOUNDED);
    limits.items.min = read_count(c, json, "minItems", 0);
    limits.items.max = read_count(c, json, "maxItems", UNBOUNDED);
    return limits;
}

static count_range overlap(count_range a, count_range b) {
    return (count_range){MAX(a.min, b.min), MIN(a.max, b.max)};
}

void limits_merge(value_limits *into, const value_limits *more) {
    into->types &= more->types;
    tighten(&into->low, more->low, 1);
    tighten(&into->high, more->high, -1);
    into->length = overlap(into->length, more->length);
    into->items = overlap(into->items, more->items);
}
