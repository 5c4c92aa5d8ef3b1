#include "grammar/schema/constant.h"

#include <json-c/linkhash.h>
#include <stdlib.h>

#include "grammar/schema/decimal.h"
#include "grammar/schema/document.h"
#include "grammar/schema/spelling.h"

// ---- Comparing ----

static void write_identity(compiler *c, json_object *value, buffer *out);

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void write_members_identity(compiler *c, json_object *object, buffer *out) {
    text_list keys = {0};
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        LIST_PUSH(c, keys, member.key);
    }
    if (keys.count > 1)
        qsort(keys.items, keys.count, sizeof *keys.items, compare_texts);
    for (size_t i = 0; i < keys.count; i++) {
        buffer_printf(out, "%zu:%s", strlen(keys.items[i]), keys.items[i]);
        write_identity(c, json_object_object_get(object, keys.items[i]), out);
    }
}

static void write_identity(compiler *c, json_object *value, buffer *out) {
    compiler_enter(c);
    json_type type = json_object_get_type(value);
    decimal number = decimal_of_json(c, value);
    buffer_append_char(out, (char)('a' + (number.whole ? json_type_int : type)));
    if (number.whole) {
        buffer_append_text(out, decimal_text(c, number));
    } else if (type == json_type_string) {
        buffer_printf(out, "%d:", json_object_get_string_len(value));
        buffer_append(out, json_object_get_string(value), json_object_get_string_len(value));
    } else if (type == json_type_object) {
        write_members_identity(c, value, out);
    } else if (type == json_type_boolean) {
        buffer_append_char(out, json_object_get_boolean(value) ? '1' : '0');
    }
    for (size_t i = 0; i < json_item_count(value); i++)
        write_identity(c, json_object_array_get_idx(value, i), out);
    buffer_append_char(out, ';');
    compiler_leave(c);
}

constant_identity constant_identify(compiler *c, json_object *value) {
    buffer *out = compiler_buffer(c);
    write_identity(c, value, out);
    size_t length = out->length;
    return (constant_identity){compiler_text(c, out), length};
}

constant_identity constant_identify_text(compiler *c, const char *text) {
    const char *bytes = compiler_format(c, "%c%zu:%s;", 'a' + json_type_string, strlen(text), text);
    return (constant_identity){bytes, strlen(bytes)};
}

// ---- Spelling ----

// With a point it is read as a double, which must not round it.
static bool may_have_point(json_object *value, decimal number) {
    int64_t whole = json_object_get_int64(value);
    return !*number.fraction && whole >= -(1LL << 53) && whole <= 1LL << 53;
}

static void write_number(compiler *c, json_object *value, buffer *out) {
    decimal number = decimal_of_json(c, value);
    if (!number.whole)
        compiler_fail(c, "the schema has a number that is not finite");
    buffer_printf(out, "\"%s\"%s", decimal_text(c, number),
                  may_have_point(value, number) ? " \".0\"?" : "");
}

static void write_value(compiler *c, json_object *value, buffer *out);

static void write_array(compiler *c, json_object *array, buffer *out) {
    buffer_append_text(out, "\"[\" ");
    for (size_t i = 0; i < json_item_count(array); i++) {
        buffer_printf(out, "%s ", i ? spell_comma(c) : spell_space(c));
        write_value(c, json_object_array_get_idx(array, i), out);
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
        write_value(c, member.val, out);
        buffer_append_char(out, ' ');
        separator = spell_comma(c);
    }
    buffer_printf(out, "%s \"}\"", spell_space(c));
}

static void write_value(compiler *c, json_object *value, buffer *out) {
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
        write_number(c, value, out);
    }
    compiler_leave(c);
}

static void add_number(compiler *c, json_object *value, decimal number, bool as_integer,
                       word_list *words) {
    const char *text = decimal_text(c, number);
    LIST_PUSH(c, *words, (word){text, strlen(text)});
    if (!as_integer && may_have_point(value, number))
        LIST_PUSH(c, *words, (word){compiler_format(c, "%s.0", text), strlen(text) + 2});
}

void constants_spell(compiler *c, json_list values, bool as_integer, schema_rule *rule) {
    word_list words = {0};
    for (size_t i = 0; i < values.count; i++) {
        json_object *value = values.items[i];
        decimal number = decimal_of_json(c, value);
        if (number.whole) {
            add_number(c, value, number, as_integer, &words);
        } else if (json_object_is_type(value, json_type_string)) {
            word text = word_for_string(c, json_object_get_string(value),
                                        (size_t)json_object_get_string_len(value));
            if (text.bytes)
                LIST_PUSH(c, words, text);
        } else {
            buffer *out = compiler_buffer(c);
            write_value(c, value, out);
            rules_add(c, rule, compiler_text(c, out));
        }
    }
    if (words.count > 0)
        rules_add(c, rule, spell_words(c, words));
}
