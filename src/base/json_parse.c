#include "base/json_parse.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/utf8.h"

enum { HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATES = 0x400, ESCAPE_BYTES = 6 };

typedef struct reader {
    const char *start;
    const char *at;
    const char *end;
    json_rules rules;
    size_t value_count;
    buffer pending; // a stack: the open objects' current keys, and then the word being read
    brisk_error *error;
} reader;

static bool read_value(reader *in, int depth, json_object **out);

static bool refuse(const reader *in, const char *problem) {
    return error_set(in->error, BRISK_INVALID_ARGUMENT, "%s at byte %td",
                     in->at == in->end ? "it ends early" : problem, in->at - in->start);
}

static bool is_next(const reader *in, const char *choices) {
    return in->at < in->end && *in->at && strchr(choices, *in->at);
}

static bool take(reader *in, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t)(in->end - in->at) >= length && memcmp(in->at, word, length) == 0;
    in->at += found ? length : 0;
    return found;
}

// Returns whether there were any.
static bool skip(reader *in, const char *choices) {
    const char *first = in->at;
    while (is_next(in, choices))
        in->at++;
    return in->at > first;
}

static bool take_mark(reader *in, const char *mark) {
    skip(in, " \t\r\n");
    return take(in, mark);
}

static bool keep(const reader *in, json_object *made, json_object **out) {
    *out = made;
    return made || error_no_memory(in->error);
}

// ---- Strings ----

// Of the \uXXXX that comes next, or -1.
static int32_t peek_code_unit(const reader *in) {
    char digits[5] = "";
    if (in->end - in->at >= ESCAPE_BYTES && memcmp(in->at, "\\u", 2) == 0)
        memcpy(digits, in->at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

// Half a surrogate pair becomes U+FFFD.
static void read_character(reader *in, int32_t code) {
    in->at += ESCAPE_BYTES;
    int32_t high = code - HIGH_SURROGATE, low = peek_code_unit(in) - LOW_SURROGATE;
    if (high >= 0 && high < SURROGATES && low >= 0 && low < SURROGATES) {
        in->at += ESCAPE_BYTES;
        code = 0x10000 + high * SURROGATES + low;
    } else if (high >= 0 && high < 2 * SURROGATES) {
        code = 0xFFFD;
    }
    char bytes[4];
    buffer_append(&in->pending, bytes, utf8_encode(code, bytes));
}

static bool read_escape(reader *in) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int32_t code = peek_code_unit(in);
    if (code >= 0) {
        read_character(in, code);
        return true;
    }
    in->at++;
    if (!is_next(in, letters))
        return refuse(in, "a string has a bad escape");
    buffer_append_char(&in->pending, meanings[strchr(letters, *in->at++) - letters]);
    return true;
}

// From after the opening quote, onto pending.
static bool read_text(reader *in) {
    unsigned char least = in->rules.lenient ? 1 : ' ';
    for (;;) {
        const char *run = in->at;
        while (in->at < in->end && *in->at != '"' && *in->at != '\\' &&
               (unsigned char)*in->at >= least)
            in->at++;
        buffer_append(&in->pending, run, (size_t)(in->at - run));
        if (take(in, "\""))
            return !in->pending.failed || error_no_memory(in->error);
        if (!is_next(in, "\\"))
            return refuse(in, "a string has a control character");
        if (!read_escape(in))
            return false;
    }
}

static bool read_string(reader *in, json_object **out) {
    size_t first = in->pending.length;
    if (!read_text(in))
        return false;
    int length = (int)(in->pending.length - first);
    json_object *made = json_object_new_string_len(in->pending.data + first, length);
    buffer_truncate(&in->pending, first);
    return keep(in, made, out);
}

// ---- Numbers ----

// An integer beyond 64 bits is a double. A double keeps its spelling.
static json_object *make_number(const char *text) {
    if (!strpbrk(text, ".eE")) {
        errno = 0;
        int64_t value = strtoll(text, NULL, 10);
        if (errno == 0)
            return json_object_new_int64(value);
        errno = 0;
        uint64_t large = strtoull(text, NULL, 10);
        if (errno == 0 && *text != '-')
            return json_object_new_uint64(large);
    }
    locale_t neutral = newlocale(LC_ALL_MASK, "C", NULL);
    if (!neutral)
        return NULL;
    double value = strtod_l(text, NULL, neutral);
    freelocale(neutral);
    return json_object_new_double_s(value, text);
}

static bool skip_number(reader *in) {
    static const char digits[] = "0123456789";
    take(in, "-");
    if (!(take(in, "0") || skip(in, digits)) || (take(in, ".") && !skip(in, digits)))
        return false;
    if (!take(in, "e") && !take(in, "E"))
        return true;
    in->at += is_next(in, "+-");
    return skip(in, digits);
}

static bool read_number(reader *in, json_object **out) {
    const char *text = in->at;
    if (!skip_number(in))
        return refuse(in, in->at == text ? "a value is missing" : "a digit is missing");
    size_t first = in->pending.length;
    buffer_append(&in->pending, text, (size_t)(in->at - text));
    json_object *made = in->pending.failed ? NULL : make_number(in->pending.data + first);
    buffer_truncate(&in->pending, first);
    return keep(in, made, out);
}

// ---- Arrays and objects ----

static bool read_item(reader *in, int depth, json_object *array) {
    json_object *item;
    if (!read_value(in, depth, &item))
        return false;
    if (json_object_array_add(array, item) == 0)
        return true;
    json_object_put(item);
    return error_no_memory(in->error);
}

static bool read_member(reader *in, int depth, json_object *object) {
    size_t key = in->pending.length;
    if (!take_mark(in, "\""))
        return refuse(in, "a name in double quotes is missing");
    if (!read_text(in))
        return false;
    if (!take_mark(in, ":"))
        return refuse(in, "a colon is missing");
    json_object *value;
    if (!read_value(in, depth, &value))
        return false;
    bool added = json_object_object_add(object, in->pending.data + key, value) == 0;
    buffer_truncate(&in->pending, key);
    if (!added)
        json_object_put(value);
    return added || error_no_memory(in->error);
}

static bool read_contents(reader *in, int depth, json_object *container) {
    bool is_array = json_object_is_type(container, json_type_array);
    const char *closing = is_array ? "]" : "}";
    if (depth > in->rules.max_depth)
        return error_set(in->error, BRISK_INVALID_ARGUMENT,
                         "its nesting is over the limit of %d levels", in->rules.max_depth);
    if (take_mark(in, closing))
        return true;
    while (is_array ? read_item(in, depth, container) : read_member(in, depth, container)) {
        bool goes_on = take_mark(in, ",");
        if ((!goes_on || in->rules.lenient) && take_mark(in, closing))
            return true;
        if (!goes_on)
            return refuse(in, "a comma is missing");
    }
    return false;
}

static bool read_container(reader *in, int depth, json_object *empty, json_object **out) {
    if (keep(in, empty, out) && read_contents(in, depth + 1, empty))
        return true;
    json_object_put(empty);
    *out = NULL;
    return false;
}

static bool read_value(reader *in, int depth, json_object **out) {
    *out = NULL;
    if (in->rules.max_values > 0 && ++in->value_count > in->rules.max_values)
        return error_set(in->error, BRISK_INVALID_ARGUMENT, "it is over the limit of %zu values",
                         in->rules.max_values);
    if (take_mark(in, "\""))
        return read_string(in, out);
    if (take(in, "{"))
        return read_container(in, depth, json_object_new_object(), out);
    if (take(in, "["))
        return read_container(in, depth, json_object_new_array_ext(2), out);
    bool is_true = take(in, "true");
    if (is_true || take(in, "false"))
        return keep(in, json_object_new_boolean(is_true), out);
    if (in->rules.lenient && take(in, "NaN"))
        return keep(in, json_object_new_double(NAN), out);
    double sign = is_next(in, "-") ? -1 : 1;
    if (in->rules.lenient && take(in, sign < 0 ? "-Infinity" : "Infinity"))
        return keep(in, json_object_new_double(sign * INFINITY), out);
    return take(in, "null") || read_number(in, out);
}

bool json_parse(const char *text, size_t length, json_rules rules, json_object **out,
                brisk_error *error) {
    *out = NULL;
    if (length >= INT32_MAX / 2) // json-c counts in ints
        return error_set(error, BRISK_INVALID_ARGUMENT, "it is over the limit of 1 GiB");
    reader in = {text, text, text + length, rules, .error = error};
    bool parsed = read_value(&in, 0, out);
    buffer_free(&in.pending);
    if (!parsed)
        return false;
    skip(&in, " \t\r\n");
    if (in.at == in.end)
        return true;
    json_object_put(*out);
    *out = NULL;
    return refuse(&in, "more text follows");
}

json_object *json_parse_constant(const char *text) {
    json_object *value;
    json_parse(text, strlen(text), (json_rules){.max_depth = 16}, &value, NULL);
    return value;
}

// json-c 0.16 leaves out what it has no memory for, and only errno tells.
const char *json_text(json_object *value, int flags, size_t *length) {
    errno = 0;
    const char *text = json_object_to_json_string_length(value, flags, length);
    return errno == ENOMEM ? NULL : text;
}
