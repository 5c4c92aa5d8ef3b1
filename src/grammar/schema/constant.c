#include "grammar/schema/constant.h"

#include <json-c/linkhash.h>

#include "grammar/schema/decimal.h"
#include "grammar/schema/document.h"
#include "grammar/schema/spelling.h"

static bool arrays_equal(compiler *c, json_object *a, json_object *b) {
    bool equal = json_item_count(a) == json_item_count(b);
    for (size_t i = 0; equal && i < json_item_count(a); i++)
        equal =
            constants_equal(c, json_object_array_get_idx(a, i), json_object_array_get_idx(b, i));
    return equal;
}

static bool objects_equal(compiler *c, json_object *a, json_object *b) {
    json_object_iter member;
    json_object_object_foreachC(a, member) {
        json_object *other;
        if (!json_object_object_get_ex(b, member.key, &other) ||
            !constants_equal(c, member.val, other))
            return false;
    }
    return json_object_object_length(a) == json_object_object_length(b);
}

bool constants_equal(compiler *c, json_object *a, json_object *b) {
    json_type type = json_object_get_type(a);
    if (type != json_object_get_type(b)) {
        compiler_spend(c, 1);
        decimal x = decimal_of_json(c, a), y = decimal_of_json(c, b);
        return x.whole && y.whole && decimal_compare(x, y) == 0;
    }
    compiler_enter(c);
    bool equal = type == json_type_array    ? arrays_equal(c, a, b)
                 : type == json_type_object ? objects_equal(c, a, b)
                                            : json_object_equal(a, b);
    compiler_leave(c);
    return equal;
}

static void write_number(compiler *c, json_object *value, bool as_integer, buffer *out) {
    decimal number = decimal_of_json(c, value);
    if (!number.whole)
        compiler_fail(c, "the schema has a number that is not finite");
    buffer_printf(out, "\"%s\"", decimal_text(c, number));
    // With a point it is read as a double, which must not round it.
    int64_t whole = json_object_get_int64(value);
    bool is_exact = whole >= -(1LL << 53) && whole <= 1LL << 53;
    if (!as_integer && !*number.fraction && is_exact)
        buffer_append_text(out, " \".0\"?");
}

static void write_value(compiler *c, json_object *value, bool as_integer, buffer *out);

static void write_array(compiler *c, json_object *array, buffer *out) {
    buffer_append_text(out, "\"[\" ");
    for (size_t i = 0; i < json_item_count(array); i++) {
        buffer_printf(out, "%s ", i ? spell_comma(c) : spell_space(c));
        write_value(c, json_object_array_get_idx(array, i), false, out);
        buffer_append_char(out, ' ');
    }
    buffer_printf(out, "%s \"]\"", spell_space(c));
}

static void write_object(compiler *c, json_object *object, buffer *out) {
    buffer_append_text(out, "\"{\" ");
    const char *separator = spell_space(c);
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        const char *key = spell_key(c, member.key);
        buffer_printf(out, "%s %s %s ", separator, key, spell_colon(c));
        write_value(c, member.val, false, out);
        buffer_append_char(out, ' ');
        separator = spell_comma(c);
    }
    buffer_printf(out, "%s \"}\"", spell_space(c));
}

static void write_value(compiler *c, json_object *value, bool as_integer, buffer *out) {
    compiler_enter(c);
    switch (json_object_get_type(value)) {
    case json_type_null:
        buffer_append_text(out, spell_null(c));
        break;
    case json_type_boolean:
        buffer_append_text(out, json_object_get_boolean(value) ? "\"true\"" : "\"false\"");
        break;
    case json_type_string:
        buffer_append_text(out, spell_string(c, json_object_get_string(value),
                                             (size_t)json_object_get_string_len(value)));
        break;
    case json_type_array:
        write_array(c, value, out);
        break;
    case json_type_object:
        write_object(c, value, out);
        break;
    default:
        write_number(c, value, as_integer, out);
    }
    compiler_leave(c);
}

const char *constant_spell(compiler *c, json_object *value, bool as_integer) {
    buffer *out = compiler_buffer(c);
    write_value(c, value, as_integer, out);
    return compiler_text(c, out);
}
