// Python's two ways to format strings: `%` and str.format.
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "text/jinja/print.h"

enum { MAX_WIDTH = 1 << 20, MAX_PRECISION = 100, STEPS_PER_NUMBER = 500 };

typedef struct field_style {
    char fill;
    char align; // '<', '>', '^', or 0 for the type's own
    bool plus;
    bool zeros;
    int width;
    int precision; // -1 if not given
    char type;     // 0 if not given
} field_style;

typedef struct pattern_reader {
    context *run;
    const string *pattern;
    size_t at;
} pattern_reader;

static char peek(const pattern_reader *reader, size_t ahead) {
    size_t at = reader->at + ahead;
    return at < reader->pattern->length ? reader->pattern->bytes[at] : '\0';
}

static bool is_one_of(char byte, const char *set) {
    return byte && strchr(set, byte);
}

// Returns the byte that it passed, or 0.
static char accept(pattern_reader *reader, const char *set) {
    return is_one_of(peek(reader, 0), set) ? reader->pattern->bytes[reader->at++] : '\0';
}

static int read_number(pattern_reader *reader) {
    int number = 0;
    for (char digit; (digit = accept(reader, "0123456789"));)
        number = MIN(number * 10 + digit - '0', MAX_WIDTH);
    return number;
}

static string *read_until(pattern_reader *reader, const char *stops) {
    size_t start = reader->at;
    while (reader->at < reader->pattern->length && !is_one_of(peek(reader, 0), stops))
        reader->at++;
    return string_slice(reader->run, reader->pattern, start, reader->at);
}

static void read_size_and_type(pattern_reader *reader, field_style *style) {
    style->plus = accept(reader, "+");
    style->zeros = accept(reader, "0");
    style->width = read_number(reader);
    style->precision = accept(reader, ".") ? read_number(reader) : -1;
    style->type = accept(reader, "srdixXofeg");
}

static string *format_number(context *run, value number, const field_style *style) {
    char digits[512];
    bool is_real = is_one_of(style->type, "feg");
    if (!value_is_number(number))
        value_reject(run, number, "a number");
    context_spend(run, STEPS_PER_NUMBER);
    double real = value_real(number);
    if (is_real) {
        char format[] = {'%', '.', '*', style->type, '\0'};
        snprintf(digits, sizeof digits, format, MIN(style->precision, MAX_PRECISION),
                 real < 0 ? -real : real);
    } else if (number.kind == VALUE_FLOAT) {
        snprintf(digits, sizeof digits, "%.0f", __builtin_trunc(real < 0 ? -real : real));
    } else {
        char format[] = {'%', 'j', is_one_of(style->type, "xXo") ? style->type : 'u', '\0'};
        uintmax_t bits = (uintmax_t)number.integer;
        snprintf(digits, sizeof digits, format, real < 0 ? -bits : bits);
    }
    string *out = string_new(run);
    string_append_text(run, out, real < 0 ? "-" : style->plus ? "+" : "", number.mark);
    for (size_t used = out->length + strlen(digits); style->zeros && used < (size_t)style->width;
         used++)
        string_append_text(run, out, "0", number.mark);
    string_append_text(run, out, digits, number.mark);
    return out;
}

static void append_field(context *run, string *out, value subject, const field_style *style) {
    string *text;
    if (style->type == 'r')
        print_repr(run, text = string_new(run), subject);
    else if (style->type == 's' || (!style->type && subject.kind != VALUE_INTEGER))
        text = print_str(run, subject);
    else
        text = format_number(run, subject, style);
    if (subject.kind == VALUE_STRING && style->precision >= 0)
        text = string_slice(run, text, 0, string_offset(run, text, style->precision));

    int64_t padding = style->width ? style->width - (int64_t)string_count(run, text) : 0;
    bool to_right = style->align == '>' || (!style->align && value_is_number(subject));
    int64_t before = to_right ? padding : style->align == '^' ? padding / 2 : 0;
    string fill = string_view(&style->fill, 1, PROMPT_CONTENT);
    string_append_repeated(run, out, &fill, before);
    string_append(run, out, text);
    string_append_repeated(run, out, &fill, padding - before);
}

static value take_positional(context *run, const list *positional, size_t index) {
    if (index >= positional->count)
        context_fail(run, "too few arguments for the format string");
    return list_at(positional, index);
}

static value take_named(context *run, const dict *named, string *name) {
    const value *found = dict_find(run, named, value_string(name));
    if (!found)
        value_reject(run, value_undefined(name), "a format argument");
    return *found;
}

string *print_percent(context *run, const string *pattern, value operand) {
    bool is_tuple = operand.kind == VALUE_LIST && operand.items->type == LIST_TUPLE;
    const list *positional = is_tuple ? operand.items : &(list){.values = &operand, .count = 1};
    context_spend(run, pattern->length);
    pattern_reader reader = {run, pattern, 0};
    string *out = string_new(run);
    size_t used = 0;
    while (string_append(run, out, read_until(&reader, "%")), accept(&reader, "%")) {
        if (accept(&reader, "%")) {
            string_append_part(run, out, pattern, reader.at - 1, reader.at);
            continue;
        }
        bool is_named = operand.kind == VALUE_DICT && accept(&reader, "(");
        value subject = is_named ? take_named(run, operand.entries, read_until(&reader, ")"))
                                 : take_positional(run, positional, used++);
        reader.at += is_named && peek(&reader, 0);
        field_style style = {.fill = ' ', .align = accept(&reader, "-") ? '<' : '>'};
        read_size_and_type(&reader, &style);
        if (!style.type)
            context_fail(run, "unsupported conversion in a format string");
        append_field(run, out, subject, &style);
    }
    if (used < positional->count && operand.kind != VALUE_DICT)
        context_fail(run, "too many arguments for the format string");
    return out;
}

static field_style read_brace_style(pattern_reader *reader) {
    field_style style = {.fill = ' ', .precision = -1};
    char conversion = accept(reader, "!") ? accept(reader, "rs") : '\0';
    if (accept(reader, ":")) {
        if (peek(reader, 0) != '}' && is_one_of(peek(reader, 1), "<>^"))
            style.fill = reader->pattern->bytes[reader->at++];
        style.align = accept(reader, "<>^");
        read_size_and_type(reader, &style);
    }
    if (conversion)
        style.type = conversion;
    if (!accept(reader, "}"))
        context_fail(reader->run, "unsupported field in a format string");
    return style;
}

string *print_braces(context *run, const string *pattern, const list *positional,
                     const dict *named) {
    context_spend(run, pattern->length);
    pattern_reader reader = {run, pattern, 0};
    string *out = string_new(run);
    size_t used = 0;
    char brace;
    while (string_append(run, out, read_until(&reader, "{}")), (brace = accept(&reader, "{}"))) {
        if (peek(&reader, 0) == brace) {
            string_append_part(run, out, pattern, reader.at, reader.at + 1);
            reader.at++;
            continue;
        }
        if (brace == '}')
            context_fail(run, "single '}' in a format string");
        value subject;
        if (is_one_of(peek(&reader, 0), "!:}"))
            subject = take_positional(run, positional, used++);
        else if (isdigit((uint8_t)peek(&reader, 0)))
            subject = take_positional(run, positional, (size_t)read_number(&reader));
        else
            subject = take_named(run, named, read_until(&reader, "!:}"));
        field_style style = read_brace_style(&reader);
        append_field(run, out, subject, &style);
    }
    return out;
}
