// Reading GBNF.
#include <stdlib.h>

#include "base/buffer.h"
#include "base/utf8.h"
#include "grammar/draft.h"

enum { MAX_GROUP_DEPTH = 256, MAX_COUNT = 1000000000, END_OF_TEXT = -1 };

typedef struct parser {
    const char *at;
    const char *end;
    int line;
    int depth;    // of groups
    int32_t rule; // being defined
    grammar_draft draft;
    code_range *ranges; // of the class being read
    size_t range_capacity;
    brisk_error *error;
} parser;

static bool fail(const parser *self, const char *problem) {
    int shown = 0;
    while (shown < MIN(self->end - self->at, 24) && self->at[shown] != '\n')
        shown++;
    return error_set(self->error, BRISK_INVALID_ARGUMENT, "line %d: %s, at %s%.*s", self->line,
                     problem, shown > 0 ? "" : "the end of the line", shown, self->at);
}

static bool check_draft(const parser *self) {
    if (self->draft.too_large)
        return error_set(self->error, BRISK_INVALID_ARGUMENT,
                         "line %d: the grammar is too large: it needs more than %d states",
                         self->line, GRAMMAR_MAX_NODES);
    return !self->draft.failed || error_no_memory(self->error);
}

static int peek(const parser *self) {
    return self->at < self->end ? (uint8_t)*self->at : END_OF_TEXT;
}

static bool is_one_of(int byte, const char *bytes) {
    return byte > 0 && strchr(bytes, byte);
}

static bool take(parser *self, char byte) {
    bool found = peek(self) == byte;
    self->at += found;
    self->line += found && byte == '\n';
    return found;
}

static void skip_space(parser *self, bool across_lines) {
    do {
        if (take(self, '#'))
            while (peek(self) != END_OF_TEXT && !is_one_of(peek(self), "\r\n"))
                self->at++;
    } while (take(self, ' ') || take(self, '\t') ||
             (across_lines && (take(self, '\n') || take(self, '\r'))));
}

static bool is_digit(int byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_letter(int byte) {
    return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
}

static bool is_in_name(int byte) {
    return is_letter(byte) || is_digit(byte) || byte == '-' || byte == '_';
}

static int32_t read_rule_name(parser *self) {
    const char *name = self->at;
    while (is_in_name(peek(self)))
        self->at++;
    return draft_rule_named(&self->draft, (draft_rule){name, (int)(self->at - name), self->line});
}

// ---- Characters ----

static bool read_hex(parser *self, int digits, int32_t *code) {
    uint32_t value = 0;
    for (int i = 0; i < digits; i++, self->at++) {
        int byte = peek(self);
        if (!is_digit(byte) && !is_one_of(byte, "abcdefABCDEF"))
            return fail(self, "expected a hexadecimal digit");
        value = value * 16 + (is_digit(byte) ? byte - '0' : (byte | 0x20) - 'a' + 10);
    }
    *code = (int32_t)MIN(value, LAST_CODE_POINT + 1);
    return true;
}

static bool read_escape(parser *self, int32_t *code) {
    int byte = peek(self);
    bool is_mark = byte >= ' ' && byte <= '~' && !is_letter(byte) && !is_digit(byte);
    if (!is_mark && !is_one_of(byte, "xuUnrt"))
        return fail(self, "unknown escape");
    self->at++;
    if (is_one_of(byte, "xuU"))
        return read_hex(self, byte == 'x' ? 2 : byte == 'u' ? 4 : 8, code);
    *code = byte == 'n' ? '\n' : byte == 'r' ? '\r' : byte == 't' ? '\t' : byte;
    return true;
}

static bool read_character(parser *self, int32_t *code) {
    if (peek(self) == END_OF_TEXT)
        return fail(self, "a literal or a class is not closed");
    if (take(self, '\\'))
        return read_escape(self, code);
    size_t length = utf8_decode(self->at, self->end - self->at, code);
    if (*code < 0)
        return fail(self, "the text is not UTF-8");
    self->at += length;
    self->line += *code == '\n';
    return true;
}

static bool read_literal(parser *self, piece *out) {
    *out = piece_empty(&self->draft);
    while (!take(self, '"')) {
        int32_t code = 0;
        if (!read_character(self, &code))
            return false;
        char bytes[4];
        size_t length = utf8_encode(code, bytes);
        if (utf8_valid_length(bytes, length) < length)
            return fail(self, "the escape before this is not a Unicode character");
        for (size_t i = 0; i < length; i++)
            *out = piece_then(&self->draft, *out, piece_byte(&self->draft, bytes[i]));
    }
    return true;
}

static bool read_range(parser *self, code_range *out) {
    if (!read_character(self, &out->first))
        return false;
    out->last = out->first;
    if (self->end - self->at < 2 || self->at[1] == ']' || !take(self, '-'))
        return true;
    return read_character(self, &out->last) &&
           (out->first <= out->last || fail(self, "the range before this runs backwards"));
}

static bool read_class(parser *self, piece *out) {
    bool negated = take(self, '^');
    size_t count = 0;
    while (!take(self, ']')) {
        if (!ARRAY_RESERVE(self->ranges, self->range_capacity, count + 1))
            return error_no_memory(self->error);
        if (!read_range(self, &self->ranges[count++]))
            return false;
    }
    *out = piece_class(&self->draft, self->ranges, count, negated);
    return true;
}

// ---- Expressions ----

static bool read_alternatives(parser *self, piece *out);

static bool read_group(parser *self, piece *out) {
    if (++self->depth > MAX_GROUP_DEPTH)
        return fail(self, "groups are nested more than 256 deep");
    bool closed = read_alternatives(self, out) && (take(self, ')') || fail(self, "expected )"));
    self->depth--;
    return closed;
}

static bool read_item(parser *self, piece *out) {
    if (take(self, '"'))
        return read_literal(self, out);
    if (take(self, '['))
        return read_class(self, out);
    if (take(self, '('))
        return read_group(self, out);
    if (is_one_of(peek(self), "<!"))
        return fail(self, "tokens cannot be named in a grammar; write their text as a literal");
    if (take(self, '.'))
        *out = piece_class(&self->draft, NULL, 0, true);
    else if (is_in_name(peek(self)))
        *out = piece_call(&self->draft, read_rule_name(self));
    else
        return fail(self, "expected a literal, a class, a group or a rule's name");
    return true;
}

static bool read_count(parser *self, int32_t *count) {
    if (!is_digit(peek(self)))
        return fail(self, "expected a count");
    int64_t value = 0;
    for (; is_digit(peek(self)); self->at++)
        if ((value = value * 10 + peek(self) - '0') > MAX_COUNT)
            return fail(self, "a count may be at most 1000000000");
    *count = (int32_t)value;
    skip_space(self, self->depth > 0);
    return true;
}

static bool read_bounds(parser *self, int32_t *least, int32_t *most) {
    skip_space(self, self->depth > 0);
    if (!read_count(self, least))
        return false;
    *most = take(self, ',') ? UNBOUNDED : *least;
    skip_space(self, self->depth > 0);
    if (*most == UNBOUNDED && peek(self) != '}' && !read_count(self, most))
        return false;
    if (*most < *least)
        return fail(self, "the second count is less than the first");
    return take(self, '}') || fail(self, "expected }");
}

static bool read_repeats(parser *self, piece *item) {
    for (;;) {
        skip_space(self, self->depth > 0);
        int mark = peek(self);
        if (!is_one_of(mark, "*+?{"))
            return true;
        self->at++;
        int32_t least = mark == '+', most = mark == '?' ? 1 : UNBOUNDED;
        if (mark == '{' && !read_bounds(self, &least, &most))
            return false;
        *item = piece_repeat(&self->draft, *item, least, most, self->rule);
    }
}

static bool read_sequence(parser *self, piece *out) {
    skip_space(self, true);
    *out = piece_empty(&self->draft);
    while (peek(self) != END_OF_TEXT && !is_one_of(peek(self), "|)\r\n")) {
        piece item = {0};
        if (!read_item(self, &item) || !read_repeats(self, &item) || !check_draft(self))
            return false;
        *out = piece_then(&self->draft, *out, item);
    }
    return true;
}

static bool read_alternatives(parser *self, piece *out) {
    if (!read_sequence(self, out))
        return false;
    while (take(self, '|')) {
        piece other;
        if (!read_sequence(self, &other))
            return false;
        *out = piece_either(&self->draft, *out, other);
    }
    return true;
}

static bool read_rule(parser *self) {
    if (!is_in_name(peek(self)))
        return fail(self, "expected a rule's name");
    const char *name = self->at;
    self->rule = read_rule_name(self);
    if (!check_draft(self))
        return false;
    if (self->draft.rules[self->rule].entry != NO_NODE) {
        self->at = name;
        return fail(self, "this rule is already defined");
    }
    self->draft.rules[self->rule].line = self->line;
    skip_space(self, false);
    for (const char *mark = "::="; *mark; mark++)
        if (!take(self, *mark))
            return fail(self, "expected ::=");
    piece body;
    if (!read_alternatives(self, &body))
        return false;
    draft_define(&self->draft, self->rule, body);
    return peek(self) == ')' ? fail(self, "no group is open") : check_draft(self);
}

grammar *grammar_parse(const char *text, size_t length, brisk_error *error) {
    if (length > GRAMMAR_MAX_BYTES) {
        error_set(error, BRISK_INVALID_ARGUMENT, "a grammar may have at most %d bytes",
                  GRAMMAR_MAX_BYTES);
        return NULL;
    }
    parser self = {.at = text, .end = text + length, .line = 1, .error = error};
    bool sound = draft_init(&self.draft) || error_no_memory(error);
    for (skip_space(&self, true); sound && self.at < self.end; skip_space(&self, true))
        sound = read_rule(&self);
    grammar *rules = sound ? draft_finish(&self.draft, error) : NULL;
    draft_free(&self.draft);
    free(self.ranges);
    return rules;
}
