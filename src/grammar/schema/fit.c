#include "grammar/schema/fit.h"

#include <json-c/linkhash.h>

#include "grammar/schema/document.h"
#include "grammar/schema/formats.h"
#include "grammar/schema/parts.h"

// How many objects and arrays deep a contradiction is looked for.
enum { PROOF_DEPTH = 3 };

static bool in_range(count_range range, size_t count) {
    return (int64_t)count >= range.min && (int64_t)count <= range.max;
}

static bool in_order(number_bound low, number_bound high) {
    if (!low.value.whole || !high.value.whole)
        return true;
    int order = decimal_compare(low.value, high.value);
    return order < 0 || (order == 0 && !low.exclusive && !high.exclusive);
}

static bool is_listed(compiler *c, const schema_node *node, json_object *value) {
    return node_lists(c, node, constant_identify(c, value));
}

static bool text_fits(compiler *c, const shape *self, const char *text, size_t length,
                      strictness how) {
    size_t characters = 0;
    compiler_spend(c, length / 16);
    for (size_t i = 0; i < length; i++)
        characters += (text[i] & 0xC0) != 0x80;
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        const automaton *pattern = automaton_for_pattern(c, node);
        const automaton *format = how == EXACTLY ? automaton_for_format(c, node) : NULL;
        if ((pattern && !automaton_accepts(c, pattern, text, length)) ||
            (format && !automaton_accepts(c, format, text, length)))
            return false;
    }
    return in_range(self->limits.length, characters);
}

static bool key_fits_shape(compiler *c, const shape *name, const char *key, strictness how) {
    for (size_t i = 0; i < name->nodes.count; i++) {
        const schema_node *node = name->nodes.items[i];
        if (how == EXACTLY)
            node_pass_over_unsupported(c, node, TYPE_STRING);
        if (node->has_values && !node_lists(c, node, constant_identify_text(c, key)))
            return false;
    }
    return (name->limits.types & TYPE_STRING) && text_fits(c, name, key, strlen(key), how);
}

bool key_fits(compiler *c, const shape *object, const char *key, strictness how) {
    shape_list names = shapes_of(c, shape_names(c, object), how);
    for (size_t i = 0; i < names.count; i++)
        if (key_fits_shape(c, names.items[i], key, how))
            return true;
    return false;
}

static bool value_fits(compiler *c, node_list schemas, json_object *value, strictness how) {
    shape_list shapes = shapes_of(c, schemas, how);
    bool fits = false;
    compiler_enter(c);
    for (size_t i = 0; !fits && i < shapes.count; i++) {
        const shape *each = shapes.items[i];
        fits = (!each->listed || is_listed(c, each->listed, value)) &&
               listed_value_fits(c, each, value, how);
    }
    compiler_leave(c);
    return fits;
}

static bool array_fits(compiler *c, const shape *self, json_object *array, strictness how) {
    for (size_t i = 0; i < json_item_count(array); i++)
        if (!value_fits(c, shape_item(c, self, i), json_object_array_get_idx(array, i), how))
            return false;
    return in_range(self->limits.items, json_item_count(array));
}

static bool object_fits(compiler *c, const shape *self, json_object *object, strictness how) {
    for (size_t i = 0; i < self->nodes.count; i++) {
        text_list required = self->nodes.items[i]->required;
        for (size_t j = 0; j < required.count; j++) {
            compiler_spend(c, 1 + strlen(required.items[j]) / 16);
            if (!json_object_object_get_ex(object, required.items[j], NULL))
                return false;
        }
    }
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        if (!key_fits(c, self, member.key, how) ||
            !value_fits(c, shape_member(c, self, member.key), member.val, how))
            return false;
    }
    return true;
}

static unsigned type_of(json_object *value, decimal number) {
    static const unsigned types[] = {
        [json_type_null] = TYPE_NULL,     [json_type_boolean] = TYPE_BOOLEAN,
        [json_type_object] = TYPE_OBJECT, [json_type_array] = TYPE_ARRAY,
        [json_type_string] = TYPE_STRING,
    };
    if (number.whole)
        return *number.fraction ? TYPE_FRACTION : TYPE_INTEGER;
    return types[json_object_get_type(value)];
}

bool listed_value_fits(compiler *c, const shape *self, json_object *value, strictness how) {
    number_bound number = {decimal_of_json(c, value)};
    unsigned type = type_of(value, number.value);
    if (!(type & self->limits.types))
        return false;
    for (size_t i = 0; i < self->nodes.count; i++) {
        const schema_node *node = self->nodes.items[i];
        if (node->has_values && node != self->listed && !is_listed(c, node, value))
            return false;
        if (how == EXACTLY)
            node_pass_over_unsupported(c, node, type);
    }
    if (type == TYPE_STRING)
        return text_fits(c, self, json_object_get_string(value),
                         (size_t)json_object_get_string_len(value), how);
    if (type == TYPE_ARRAY)
        return array_fits(c, self, value, how);
    if (type == TYPE_OBJECT)
        return object_fits(c, self, value, how);
    return in_order(self->limits.low, number) && in_order(number, self->limits.high);
}

static bool any_may_be_met(compiler *c, shape_list shapes, int depth);

static bool part_may_be_met(compiler *c, node_list schemas, int depth) {
    return depth == PROOF_DEPTH || any_may_be_met(c, shapes_of(c, schemas, LOOSELY), depth + 1);
}

static bool array_may_be_met(compiler *c, const shape *self, int depth) {
    size_t distinct = shape_prefix_length(c, self) + 1;
    for (size_t i = 0; i < distinct && (int64_t)i < self->limits.items.min; i++)
        if (!part_may_be_met(c, shape_item(c, self, i), depth))
            return false;
    return self->limits.items.min <= self->limits.items.max;
}

static bool object_may_be_met(compiler *c, const shape *self, int depth) {
    for (size_t i = 0; i < self->nodes.count; i++) {
        text_list required = self->nodes.items[i]->required;
        for (size_t j = 0; j < required.count; j++)
            if (!part_may_be_met(c, shape_member(c, self, required.items[j]), depth))
                return false;
    }
    return true;
}

static bool may_be_met(compiler *c, const shape *self, int depth) {
    compiler_spend(c, 1);
    if (self->listed) {
        for (size_t i = 0; i < self->listed->values.count; i++)
            if (listed_value_fits(c, self, self->listed->values.items[i], LOOSELY))
                return true;
        return false;
    }
    const value_limits *limits = &self->limits;
    return (limits->types & (TYPE_NULL | TYPE_BOOLEAN)) ||
           ((limits->types & TYPE_NUMBER) && in_order(limits->low, limits->high)) ||
           ((limits->types & TYPE_STRING) && limits->length.min <= limits->length.max) ||
           ((limits->types & TYPE_ARRAY) && array_may_be_met(c, self, depth)) ||
           ((limits->types & TYPE_OBJECT) && object_may_be_met(c, self, depth));
}

static bool any_may_be_met(compiler *c, shape_list shapes, int depth) {
    for (size_t i = 0; i < shapes.count; i++)
        if (may_be_met(c, shapes.items[i], depth))
            return true;
    return false;
}

bool shapes_may_be_met(compiler *c, shape_list shapes) {
    return any_may_be_met(c, shapes, 0);
}
