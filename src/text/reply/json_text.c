// The states follow the grammar in RFC 8259.
#include "text/reply/json_text.h"

#include <ctype.h>

#include "text/reply/syntax.h"

enum {
    // White space may come in these.
    AT_VALUE,
    AT_FIRST_ITEM,
    AT_FIRST_KEY,
    AT_KEY,
    AT_COLON,
    AFTER_VALUE,

    IN_STRING,
    IN_ESCAPE,
    IN_HEX,

    IN_WORD,
    AFTER_MINUS,
    AFTER_ZERO,
    IN_INTEGER,
    AFTER_POINT,
    IN_FRACTION,
    AFTER_E,
    AFTER_SIGN,
    IN_EXPONENT,
    FAILED,
};

static int open_nest(json_scan *self, char closer, int next) {
    if (self->depth == JSON_SCAN_MAX_DEPTH)
        return FAILED;
    self->closers[self->depth++] = closer;
    return next;
}

static int close_nest(json_scan *self, char byte) {
    if (self->depth == 0 || self->closers[self->depth - 1] != byte)
        return FAILED;
    self->depth--;
    return AFTER_VALUE;
}

static int start_digits(char byte) {
    return byte == '0' ? AFTER_ZERO : isdigit((unsigned char)byte) ? IN_INTEGER : FAILED;
}

static int start_value(json_scan *self, char byte) {
    self->in_key = false;
    self->word_left = byte == 't' ? "rue" : byte == 'f' ? "alse" : byte == 'n' ? "ull" : NULL;
    if (self->word_left)
        return IN_WORD;
    if (byte == '{')
        return open_nest(self, '}', AT_FIRST_KEY);
    if (byte == '[')
        return open_nest(self, ']', AT_FIRST_ITEM);
    return byte == '"' ? IN_STRING : byte == '-' ? AFTER_MINUS : start_digits(byte);
}

static int follow_value(json_scan *self, char byte) {
    if (is_blank(byte))
        return AFTER_VALUE;
    if (byte == ',' && self->depth > 0)
        return self->closers[self->depth - 1] == '}' ? AT_KEY : AT_VALUE;
    return close_nest(self, byte);
}

static int step_between(json_scan *self, char byte) {
    if (is_blank(byte))
        return self->state;
    if (self->state == AFTER_VALUE)
        return follow_value(self, byte);
    if (self->state == AT_COLON)
        return byte == ':' ? AT_VALUE : FAILED;
    if ((self->state == AT_FIRST_ITEM && byte == ']') ||
        (self->state == AT_FIRST_KEY && byte == '}'))
        return close_nest(self, byte);
    if (self->state == AT_VALUE || self->state == AT_FIRST_ITEM)
        return start_value(self, byte);
    self->in_key = true;
    return byte == '"' ? IN_STRING : FAILED;
}

static int step_string(json_scan *self, char byte) {
    if ((unsigned char)byte < ' ')
        return FAILED;
    if (self->state == IN_HEX)
        return !isxdigit((unsigned char)byte) ? FAILED : --self->digits_left ? IN_HEX : IN_STRING;
    if (self->state == IN_ESCAPE) {
        self->digits_left = 4;
        return byte == 'u' ? IN_HEX : strchr("\"\\/bfnrt", byte) ? IN_STRING : FAILED;
    }
    if (byte == '"')
        return self->in_key ? AT_COLON : AFTER_VALUE;
    return byte == '\\' ? IN_ESCAPE : IN_STRING;
}

static int step_number(json_scan *self, char byte) {
    int state = self->state;
    bool is_digit = isdigit((unsigned char)byte);
    if (state == AFTER_MINUS)
        return start_digits(byte);
    if (state == AFTER_POINT)
        return is_digit ? IN_FRACTION : FAILED;
    if (state == AFTER_E && (byte == '+' || byte == '-'))
        return AFTER_SIGN;
    if (state == AFTER_E || state == AFTER_SIGN)
        return is_digit ? IN_EXPONENT : FAILED;
    if (is_digit)
        return state == AFTER_ZERO ? FAILED : state;
    if (byte == '.' && (state == AFTER_ZERO || state == IN_INTEGER))
        return AFTER_POINT;
    if ((byte == 'e' || byte == 'E') && state != IN_EXPONENT)
        return AFTER_E;
    return follow_value(self, byte);
}

static int step_word(json_scan *self, char byte) {
    if (byte != *self->word_left++)
        return FAILED;
    return *self->word_left ? IN_WORD : AFTER_VALUE;
}

bool json_scan_take(json_scan *self, char byte) {
    if (self->state <= AFTER_VALUE)
        self->state = step_between(self, byte);
    else if (json_scan_in_string(self))
        self->state = step_string(self, byte);
    else if (self->state == IN_WORD)
        self->state = step_word(self, byte);
    else if (self->state != FAILED)
        self->state = step_number(self, byte);
    return self->state != FAILED;
}

bool json_scan_in_string(const json_scan *self) {
    return self->state >= IN_STRING && self->state <= IN_HEX;
}

bool json_scan_wants_key(const json_scan *self) {
    return self->state == AT_FIRST_KEY || self->state == AT_KEY;
}

bool json_scan_is_whole(const json_scan *self) {
    return self->state == AFTER_VALUE && self->depth == 0;
}

void json_respell_python(const char **text, size_t *length) {
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (match_marker(*text, *length, words[i][0]) == MATCH_WHOLE) {
            *text = words[i][1];
            *length = strlen(*text);
        }
}

void json_append_escaped(buffer *out, const char *text, size_t length) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    for (size_t i = 0; i < length; i++) {
        const char *found = text[i] ? strchr(special, text[i]) : NULL;
        if (found)
            buffer_printf(out, "\\%c", letters[found - special]);
        else if ((unsigned char)text[i] < ' ')
            buffer_printf(out, "\\u%04x", (unsigned)text[i]);
        else
            buffer_append_char(out, text[i]);
    }
}
