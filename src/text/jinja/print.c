// Python's str and repr.
#include "text/jinja/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

enum { NUMBER_SIZE = 64, MAX_DIGITS = 17, STEPS_PER_FLOAT = 1000 };

// At a power of two, the digits one above the nearest may read back when the nearest do not.
static bool reads_back(char *scientific, double magnitude) {
    double nearest = strtod(scientific, NULL);
    char *last_digit = scientific + strcspn(scientific, "e") - 1;
    if (nearest >= magnitude || *last_digit == '9')
        return nearest == magnitude;
    ++*last_digit;
    return strtod(scientific, NULL) == magnitude;
}

// Finds the fewest digits that read back as the same number, and returns the decimal exponent.
static int shortest_digits(double magnitude, char digits[MAX_DIGITS + 1]) {
    char scientific[NUMBER_SIZE];
    for (int precision = 0; precision < MAX_DIGITS; precision++) {
        snprintf(scientific, sizeof scientific, "%.*e", precision, magnitude);
        if (reads_back(scientific, magnitude))
            break;
    }
    const char *at = scientific;
    for (; *at != 'e'; at++)
        if (isdigit((uint8_t)*at))
            *digits++ = *at;
    *digits = '\0';
    return (int)strtol(at + 1, NULL, 10);
}

static void format_float(double real, char out[NUMBER_SIZE]) {
    static const char zeros[] = "0000000000000000";
    const char *sign = signbit(real) && !isnan(real) ? "-" : "";
    if (!isfinite(real)) {
        snprintf(out, NUMBER_SIZE, "%s%s", sign, isnan(real) ? "nan" : "inf");
        return;
    }
    char digits[MAX_DIGITS + 1] = "";
    int exponent = shortest_digits(fabs(real), digits);
    int count = (int)strlen(digits);
    int whole = exponent + 1;
    if (exponent < -4 || exponent >= 16)
        snprintf(out, NUMBER_SIZE, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "",
                 digits + 1, exponent);
    else if (whole <= 0)
        snprintf(out, NUMBER_SIZE, "%s0.%.*s%s", sign, -whole, zeros, digits);
    else if (whole >= count)
        snprintf(out, NUMBER_SIZE, "%s%s%.*s.0", sign, digits, whole - count, zeros);
    else
        snprintf(out, NUMBER_SIZE, "%s%.*s.%s", sign, whole, digits, digits + whole);
}

static void put(context *run, string *out, const char *punctuation) {
    string_append_text(run, out, punctuation, PROMPT_CONTENT);
}

static bool is_printable(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static void repr_string(context *run, string *out, const string *text) {
    bool double_quoted =
        memchr(text->bytes, '\'', text->length) && !memchr(text->bytes, '"', text->length);
    const char *quote = double_quoted ? "\"" : "'";
    put(run, out, quote);
    for (size_t at = 0, next; at < text->length; at = next) {
        next = string_next(text, at);
        int32_t code = string_code_at(text, at);
        char escape[16] = "";
        if (code == *quote || code == '\\')
            snprintf(escape, sizeof escape, "\\%c", code);
        else if (code == '\n' || code == '\r' || code == '\t')
            snprintf(escape, sizeof escape, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
        else if (code >= 0 && !is_printable(code))
            snprintf(escape, sizeof escape,
                     code < 0x100     ? "\\x%02x"
                     : code < 0x10000 ? "\\u%04x"
                                      : "\\U%08x",
                     code);
        else
            string_append_part(run, out, text, at, next);
        put(run, out, escape);
    }
    put(run, out, quote);
}

static void repr_list(context *run, string *out, const list *items) {
    bool is_tuple = items->type == LIST_TUPLE;
    put(run, out, is_tuple ? "(" : "[");
    for (size_t i = 0; i < items->count; i++) {
        put(run, out, i ? ", " : "");
        print_repr(run, out, list_at(items, i));
    }
    put(run, out, !is_tuple ? "]" : items->count == 1 ? ",)" : ")");
}

static void repr_dict(context *run, string *out, const dict *entries) {
    put(run, out, "{");
    for (size_t i = 0; i < entries->count; i++) {
        put(run, out, i ? ", " : "");
        print_repr(run, out, entries->pairs[i].key);
        put(run, out, ": ");
        print_repr(run, out, entries->pairs[i].item);
    }
    put(run, out, "}");
}

void print_repr(context *run, string *out, value subject) {
    char scalar[NUMBER_SIZE] = "";
    context_enter(run);
    switch (subject.kind) {
    case VALUE_UNDEFINED:
        put(run, out, "Undefined");
        break;
    case VALUE_NONE:
        snprintf(scalar, sizeof scalar, "None");
        break;
    case VALUE_BOOLEAN:
        snprintf(scalar, sizeof scalar, "%s", subject.integer ? "True" : "False");
        break;
    case VALUE_INTEGER:
        snprintf(scalar, sizeof scalar, "%" PRId64, subject.integer);
        break;
    case VALUE_FLOAT:
        context_spend(run, STEPS_PER_FLOAT);
        format_float(subject.real, scalar);
        break;
    case VALUE_DIGITS:
        string_append(run, out, subject.text);
        break;
    case VALUE_STRING:
        put(run, out, subject.text->is_markup ? "Markup(" : "");
        repr_string(run, out, subject.text);
        put(run, out, subject.text->is_markup ? ")" : "");
        break;
    case VALUE_LIST:
        repr_list(run, out, subject.items);
        break;
    case VALUE_DICT:
        repr_dict(run, out, subject.entries);
        break;
    case VALUE_NAMESPACE:
        put(run, out, "<Namespace ");
        repr_dict(run, out, subject.entries);
        put(run, out, ">");
        break;
    default:
        snprintf(scalar, sizeof scalar, "<%s>", value_type_name(subject));
    }
    string_append_text(run, out, scalar, subject.mark);
    context_leave(run);
}

string *print_str(context *run, value subject) {
    if (subject.kind == VALUE_STRING)
        return subject.text;
    string *out = string_new(run);
    if (subject.kind != VALUE_UNDEFINED)
        print_repr(run, out, subject);
    return out;
}
