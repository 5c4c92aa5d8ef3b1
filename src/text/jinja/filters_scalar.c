// The filters that work on one string or number, and transformers' tojson.
#include <errno.h>
#include <langinfo.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

static string *self_text(const invocation *call) {
    return print_str(call->run, call->self);
}

static value filter_default(const invocation *call) {
    bool is_missing = argument_flag(call, 1, "boolean") ? !value_is_true(call->self)
                                                        : call->self.kind == VALUE_UNDEFINED;
    if (!is_missing)
        return call->self;
    return argument_or(call, 0, "default_value", value_string(string_new(call->run)));
}

static value filter_string(const invocation *call) {
    return value_string(self_text(call));
}

static value filter_safe(const invocation *call) {
    const string *text = self_text(call);
    string *markup = string_slice(call->run, text, 0, text->length);
    markup->is_markup = true;
    return value_string(markup);
}

static value filter_escape(const invocation *call) {
    return value_string(string_escape_html(call->run, self_text(call)));
}

static value filter_trim(const invocation *call) {
    return value_string(string_strip(call->run, self_text(call), argument_string(call, 0, "chars"),
                                     STRING_BOTH_ENDS));
}

static value filter_case(const invocation *call) {
    return value_string(string_change_case(call->run, self_text(call), call->variant));
}

// Unlike Python's method, the filter starts words only after spaces, dashes and brackets.
static value filter_title(const invocation *call) {
    const string *text = self_text(call);
    string *out = string_new(call->run);
    for (size_t start = 0, at = 0; at < text->length;) {
        int32_t code = string_code_at(text, at);
        at = string_next(text, at);
        bool ends_word = code_is_space(code) || (code > 0 && code < 0x80 && strchr("-({[<", code));
        if (ends_word || at == text->length) {
            const string *word = string_slice(call->run, text, start, at);
            string_append(call->run, out, string_change_case(call->run, word, CASE_CAPITALIZED));
            start = at;
        }
    }
    return value_string(out);
}

static value filter_replace(const invocation *call) {
    const string *old = print_str(call->run, argument_required(call, 0, "old"));
    const string *replacement = print_str(call->run, argument_required(call, 1, "new"));
    return value_string(string_replace(call->run, self_text(call), old, replacement,
                                       argument_integer(call, 2, "count", -1)));
}

static value filter_format(const invocation *call) {
    list positional = call->positional;
    dict named = call->named;
    positional.type = LIST_TUPLE;
    value operand = named.count ? value_dict(&named) : value_list(&positional);
    return value_string(print_percent(call->run, self_text(call), operand));
}

// An indent is given as a string or as a number of spaces.
static const string *indentation(context *run, value width) {
    if (width.kind == VALUE_STRING)
        return width.text;
    string space = string_view(" ", 1, PROMPT_CONTENT);
    string *spaces = string_new(run);
    string_append_repeated(run, spaces, &space, value_expect_integer(run, width));
    return spaces;
}

static value filter_indent(const invocation *call) {
    context *run = call->run;
    const string *indent = indentation(run, argument_or(call, 0, "width", value_integer(4)));
    bool indent_first = argument_flag(call, 1, "first");
    bool indent_blank = argument_flag(call, 2, "blank");
    const string *newline = string_borrow(run, "\n", PROMPT_CONTENT);
    const string *text = string_concat(run, value_expect_string(run, call->self), newline);
    const list *lines = string_split_lines(run, text, false);
    string *out = string_new(run);
    for (size_t i = 0; i < lines->count; i++) {
        const string *line = list_at(lines, i).text;
        if (i > 0)
            string_append(run, out, newline);
        if (i == 0 ? indent_first : indent_blank || line->length > 0)
            string_append(run, out, indent);
        string_append(run, out, line);
    }
    return value_string(out);
}

static value filter_tojson(const invocation *call) {
    context *run = call->run;
    value indent = argument_optional(call, 1, "indent");
    value separators = argument_optional(call, 2, "separators");
    json_style style = {
        .ascii_only = argument_flag(call, 0, "ensure_ascii"),
        .indent = indent.kind == VALUE_NONE ? NULL : indentation(run, indent),
        .item_separator =
            string_borrow(run, indent.kind == VALUE_NONE ? ", " : ",", PROMPT_CONTENT),
        .key_separator = string_borrow(run, ": ", PROMPT_CONTENT),
        .sort_keys = argument_flag(call, 3, "sort_keys"),
    };
    if (separators.kind != VALUE_NONE) {
        const list *pair = value_iterate(run, separators);
        if (pair->count != 2)
            context_fail(run, "tojson takes two separators");
        style.item_separator = value_expect_string(run, list_at(pair, 0));
        style.key_separator = value_expect_string(run, list_at(pair, 1));
    }
    string *out = string_new(run);
    print_json(run, out, call->self, &style);
    return value_string(out);
}

bool string_to_real(context *run, const string *text, double *out) {
    text = string_strip(run, text, NULL, STRING_BOTH_ENDS);
    char *digits = context_allocate(run, text->length + 1, 1);
    size_t length = 0;
    for (size_t at = 0; at < text->length; at++) {
        char byte = text->bytes[at];
        if (strchr("xX,(", byte)) // what only C would read
            return false;
        if (byte != '_')
            digits[length++] = byte == '.' ? *nl_langinfo(RADIXCHAR) : byte;
    }
    digits[length] = '\0';
    char *end;
    *out = strtod(digits, &end);
    return length > 0 && *end == '\0';
}

static bool self_to_real(const invocation *call, double *out) {
    if (call->self.kind == VALUE_UNDEFINED)
        value_reject(call->run, call->self, "a number");
    if (call->self.kind == VALUE_STRING || call->self.kind == VALUE_DIGITS)
        return string_to_real(call->run, call->self.text, out);
    *out = value_real(call->self);
    return value_is_number(call->self);
}

// A number computed from the conversation is content too.
static value marked_like_self(const invocation *call, value number) {
    value self = call->self;
    number.mark = self.kind == VALUE_STRING ? string_mark_at(self.text, 0) : self.mark;
    return number;
}

static value filter_float(const invocation *call) {
    double real;
    if (!self_to_real(call, &real))
        return argument_or(call, 0, "default", value_float(0));
    return marked_like_self(call, value_float(real));
}

static bool string_to_integer(context *run, const string *text, int64_t base, int64_t *out) {
    const char *digits = string_terminated(run, string_strip(run, text, NULL, STRING_BOTH_ENDS));
    if (base < 2 || base > 36 || !*digits)
        return false;
    char *end;
    errno = 0;
    *out = strtoll(digits, &end, (int)base);
    return errno == 0 && *end == '\0';
}

static value filter_int(const invocation *call) {
    int64_t integer;
    double real;
    if (call->self.kind == VALUE_DIGITS)
        return call->self;
    if (value_is_integral(call->self))
        return marked_like_self(call, value_integer(call->self.integer));
    if (call->self.kind == VALUE_STRING &&
        string_to_integer(call->run, call->self.text, argument_integer(call, 1, "base", 10),
                          &integer))
        return marked_like_self(call, value_integer(integer));
    if (self_to_real(call, &real) && fabs(real) < 0x1p63)
        return marked_like_self(call, value_integer((int64_t)real));
    return argument_or(call, 0, "default", value_integer(0));
}

static value filter_abs(const invocation *call) {
    bool is_negative = value_compare(call->run, call->self, value_integer(0)) < 0;
    return operator_apply(call->run, OPERATOR_MULTIPLY, call->self,
                          value_integer(is_negative ? -1 : 1));
}

static value filter_round(const invocation *call) {
    enum { MAX_PLACES = 100, STEPS_PER_CALL = 500 };
    if (!value_is_number(call->self))
        value_reject(call->run, call->self, "a number");
    context_spend(call->run, STEPS_PER_CALL);
    int64_t places = MIN(argument_integer(call, 0, "precision", 0), MAX_PLACES);
    const string *method = argument_string(call, 1, "method");
    double real = value_real(call->self);
    double scale = pow(10, (double)places);
    if (method && !string_is(method, "common")) {
        real = (string_is(method, "ceil") ? ceil(real * scale) : floor(real * scale)) / scale;
    } else if (places < 0) {
        real = nearbyint(real * scale) / scale;
        if (value_is_integral(call->self) && fabs(real) < 0x1p63)
            return marked_like_self(call, value_integer(llround(real)));
    } else if (value_is_integral(call->self)) {
        return call->self;
    } else {
        // Printing rounds the exact value, as Python does; scaling would round twice.
        char digits[512];
        snprintf(digits, sizeof digits, "%.*f", (int)places, real);
        real = strtod(digits, NULL);
    }
    return marked_like_self(call, value_float(real));
}

const builtin jinja_scalar_filters[] = {
    {"abs", filter_abs, 0},
    {"capitalize", filter_case, CASE_CAPITALIZED},
    {"d", filter_default, 0},
    {"default", filter_default, 0},
    {"e", filter_escape, 0},
    {"escape", filter_escape, 0},
    {"float", filter_float, 0},
    {"format", filter_format, 0},
    {"indent", filter_indent, 0},
    {"int", filter_int, 0},
    {"lower", filter_case, CASE_LOWER},
    {"replace", filter_replace, 0},
    {"round", filter_round, 0},
    {"safe", filter_safe, 0},
    {"string", filter_string, 0},
    {"title", filter_title, 0},
    {"tojson", filter_tojson, 0},
    {"trim", filter_trim, 0},
    {"upper", filter_case, CASE_UPPER},
    {NULL, NULL, 0},
};
