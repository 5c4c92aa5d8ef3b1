// Python's json.dumps.
#include <math.h>
#include <stdio.h>

#include "text/jinja/print.h"

typedef struct json_writer {
    context *run;
    string *out;
    const json_style *style;
    int level;
} json_writer;

static void write_value(json_writer *writer, value subject);

static void put(json_writer *writer, const char *text) {
    string_append_text(writer->run, writer->out, text, PROMPT_CONTENT);
}

static void write_escape(json_writer *writer, int32_t code) {
    static const char special[] = {'"', '\\', '\n', '\r', '\t', '\b', '\f'};
    static const char letters[] = "\"\\nrtbf";
    const char *found = code < 0x80 ? memchr(special, code, sizeof special) : NULL;
    char escape[32];
    if (found)
        snprintf(escape, sizeof escape, "\\%c", letters[found - special]);
    else if (code < 0x10000)
        snprintf(escape, sizeof escape, "\\u%04x", code);
    else
        snprintf(escape, sizeof escape, "\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10),
                 0xDC00 + (code & 0x3FF));
    put(writer, escape);
}

static void write_string(json_writer *writer, const string *text) {
    size_t copied = 0;
    put(writer, "\"");
    for (size_t at = 0; at < text->length;) {
        uint8_t byte = (uint8_t)text->bytes[at];
        if (byte >= ' ' && byte != '"' && byte != '\\' &&
            (byte < 0x7F || !writer->style->ascii_only)) {
            at++;
            continue;
        }
        string_append_part(writer->run, writer->out, text, copied, at);
        int32_t code = string_code_at(text, at);
        write_escape(writer, code < 0 ? 0xFFFD : code);
        copied = at = byte < 0x80 ? at + 1 : string_next(text, at);
    }
    string_append_part(writer->run, writer->out, text, copied, text->length);
    put(writer, "\"");
}

static void break_line(json_writer *writer) {
    if (!writer->style->indent)
        return;
    put(writer, "\n");
    string_append_repeated(writer->run, writer->out, writer->style->indent, writer->level);
}

static void write_member(json_writer *writer, value key, value item) {
    if (key.kind == VALUE_STRING) {
        write_string(writer, key.text);
    } else if (value_is_number(key) || key.kind == VALUE_NONE) {
        put(writer, "\"");
        write_value(writer, key);
        put(writer, "\"");
    } else {
        value_reject(writer->run, key, "a JSON key");
    }
    string_append(writer->run, writer->out, writer->style->key_separator);
    write_value(writer, item);
}

// keys is NULL for an array.
static void write_container(json_writer *writer, const list *keys, const list *items) {
    put(writer, keys ? "{" : "[");
    writer->level++;
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            string_append(writer->run, writer->out, writer->style->item_separator);
        break_line(writer);
        if (keys)
            write_member(writer, list_at(keys, i), list_at(items, i));
        else
            write_value(writer, list_at(items, i));
    }
    writer->level--;
    if (items->count > 0)
        break_line(writer);
    put(writer, keys ? "}" : "]");
}

static void write_dict(json_writer *writer, const dict *entries) {
    list *keys = dict_list(writer->run, entries, DICT_KEYS, LIST_PLAIN);
    list *items = dict_list(writer->run, entries, DICT_VALUES, LIST_PLAIN);
    if (writer->style->sort_keys) {
        items = list_sort(writer->run, items, keys, false);
        keys = list_sort(writer->run, keys, keys, false);
    }
    write_container(writer, keys, items);
}

static void write_value(json_writer *writer, value subject) {
    context_enter(writer->run);
    if (subject.kind == VALUE_NONE)
        put(writer, "null");
    else if (subject.kind == VALUE_BOOLEAN)
        put(writer, subject.integer ? "true" : "false");
    else if (subject.kind == VALUE_FLOAT && !isfinite(subject.real))
        put(writer, isnan(subject.real) ? "NaN" : subject.real > 0 ? "Infinity" : "-Infinity");
    else if (value_is_number(subject) || subject.kind == VALUE_DIGITS)
        print_repr(writer->run, writer->out, subject);
    else if (subject.kind == VALUE_STRING)
        write_string(writer, subject.text);
    else if (subject.kind == VALUE_LIST && subject.items->type <= LIST_TUPLE)
        write_container(writer, NULL, subject.items);
    else if (subject.kind == VALUE_DICT)
        write_dict(writer, subject.entries);
    else
        value_reject(writer->run, subject, "something that JSON can hold");
    context_leave(writer->run);
}

void print_json(context *run, string *out, value subject, const json_style *style) {
    write_value(&(json_writer){run, out, style, 0}, subject);
}
