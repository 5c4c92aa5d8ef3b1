// A call as tags: <function=name>, then <parameter=key>value</parameter> for each argument.
// Nothing in a value is quoted or escaped, so its type comes from the schema.
#include "text/reply/call_reader.h"

enum { BEFORE_FUNCTION, IN_NAME, BEFORE_PARAMETER, IN_KEY, BEFORE_VALUE, IN_VALUE };
enum { MAX_BLANKS_BETWEEN_TAGS = 12, LONGEST_WORD = 16 };

// ---- Values ----

static unsigned type_of_json(const char *text, size_t length) {
    json_scan scan = {0};
    bool is_integer = true;
    for (size_t i = 0; i < length && json_scan_take(&scan, text[i]); i++)
        is_integer &= !strchr(".eE", text[i]);
    if (!json_scan_take(&scan, ' ') || !json_scan_is_whole(&scan))
        return 0;
    switch (text[0]) {
    case '"':
        return 0; // the quotes are part of the value
    case '{':
        return TYPE_OBJECT;
    case '[':
        return TYPE_ARRAY;
    case 'n':
        return TYPE_NULL;
    case 't':
    case 'f':
        return TYPE_BOOLEAN;
    default:
        return is_integer ? TYPE_INTEGER : TYPE_FRACTION;
    }
}

static bool write_unless_string(call_reader *self) {
    const char *text = self->value.data;
    size_t length = self->value.length;
    while (length > 0 && is_blank(text[length - 1]))
        length--;
    for (; length > 0 && is_blank(*text); length--)
        text++;
    if (length == 0)
        return false;
    json_respell_python(&text, &length);
    // Where no string is allowed, a value of the wrong type is at least what the model meant.
    unsigned allowed = self->at.types & TYPE_STRING ? self->at.types : TYPE_ANY;
    if (!(type_of_json(text, length) & allowed))
        return false;
    buffer_append(&self->arguments, text, length);
    return true;
}

static void settle_as_string(call_reader *self) {
    self->at.types = TYPE_STRING;
    buffer_append_char(&self->arguments, '"');
    json_append_escaped(&self->arguments, self->value.data, self->value.length);
}

static void add_to_value(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (at->types == TYPE_STRING) {
        json_append_escaped(&self->arguments, &byte, 1);
        return;
    }
    buffer_append_char(&self->value, byte);
    // An optional string can stream as soon as it is too long to be a word such as null.
    bool is_string_or_word = (at->types & ~(TYPE_NULL | TYPE_BOOLEAN)) == TYPE_STRING;
    if (is_string_or_word && self->value.length > LONGEST_WORD)
        settle_as_string(self);
}

// A listed "1" or "true" is written just as the number or the word is.
static bool is_listed_string(const call_reader *self) {
    const tool *called = self->at.called;
    return called && self->at.types & TYPE_STRING && self->value.length > 0 &&
           schema_lists_string(tool_parameter(called, self->word.data), called->parameters,
                               self->value.data, self->value.length);
}

static void end_value(call_reader *self) {
    if (self->at.types != TYPE_STRING) {
        if (!is_listed_string(self) && write_unless_string(self))
            return;
        settle_as_string(self);
    }
    buffer_append_char(&self->arguments, '"');
}

// ---- Tags ----

// Gives MATCH_WHOLE, and sets *is_last, for a tag that may follow a name or an argument.
static marker_match match_next_tag(const char *text, size_t length, bool *is_last) {
    marker_match end = match_marker(text, length, TAG_FUNCTION_END);
    *is_last = end == MATCH_WHOLE;
    return end ? end : match_marker(text, length, TAG_PARAMETER);
}

// A closing tag counts only before a tag that can follow it, so values may mention it.
static marker_match match_value_end(const char *text, size_t length, bool *is_last) {
    size_t at = text[0] == '\n', closing = MIN(length - at, strlen(TAG_PARAMETER_END));
    if (!match_marker(text + at, closing, TAG_PARAMETER_END))
        return MATCH_NONE;
    at += closing;
    for (int blanks = 0; at < length && is_blank(text[at]); at++)
        if (++blanks > MAX_BLANKS_BETWEEN_TAGS)
            return MATCH_NONE;
    return match_next_tag(text + at, length - at, is_last);
}

static call_step follow_tag(call_reader *self, bool is_last) {
    self->at.tag_length = 0;
    self->at.stage = IN_KEY;
    buffer_truncate(&self->word, 0);
    if (is_last)
        buffer_append_char(&self->arguments, '}');
    return is_last ? CALL_ENDS : CALL_GOES_ON;
}

static call_step take_value(call_reader *self, char byte) {
    call_progress *at = &self->at;
    bool is_quoted = !(at->types & TYPE_STRING) && json_scan_take(&at->scan, byte) &&
                     json_scan_in_string(&at->scan);
    at->tag[at->tag_length++] = byte;
    while (at->tag_length > 0) {
        bool is_last = false;
        marker_match match =
            is_quoted ? MATCH_NONE : match_value_end(at->tag, at->tag_length, &is_last);
        if (match == MATCH_START)
            break;
        if (match == MATCH_WHOLE) {
            end_value(self);
            return follow_tag(self, is_last);
        }
        add_to_value(self, at->tag[0]);
        memmove(at->tag, at->tag + 1, --at->tag_length);
    }
    return CALL_GOES_ON;
}

static call_step take_tag(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (at->tag_length == 0 && is_blank(byte))
        return CALL_GOES_ON;
    at->tag[at->tag_length++] = byte;
    bool is_first = at->stage == BEFORE_FUNCTION, is_last = false;
    marker_match match = is_first ? match_marker(at->tag, at->tag_length, TAG_FUNCTION)
                                  : match_next_tag(at->tag, at->tag_length, &is_last);
    if (match != MATCH_WHOLE)
        return match == MATCH_START ? CALL_GOES_ON : CALL_IS_MALFORMED;
    if (!is_first)
        return follow_tag(self, is_last);
    at->tag_length = 0;
    at->stage = IN_NAME;
    return CALL_GOES_ON;
}

static void end_name(call_reader *self) {
    self->at.called = tool_list_find(&self->form->tools, self->name.data);
    self->at.stage = BEFORE_PARAMETER;
    self->is_certain = true;
    buffer_append_char(&self->arguments, '{');
}

static void end_key(call_reader *self) {
    call_progress *at = &self->at;
    buffer_append_text(&self->arguments, at->has_arguments ? ", \"" : "\"");
    json_append_escaped(&self->arguments, self->word.data, self->word.length);
    buffer_append_text(&self->arguments, "\": ");
    buffer_truncate(&self->value, 0);
    at->has_arguments = true;
    at->stage = BEFORE_VALUE;
    at->scan = (json_scan){0};
    at->types = at->called ? schema_types(tool_parameter(at->called, self->word.data),
                                          at->called->parameters)
                           : TYPE_ANY;
    if (at->types == TYPE_STRING)
        settle_as_string(self);
}

static call_step take_word(call_reader *self, buffer *word, char byte, void (*end)(call_reader *)) {
    if (byte != '>')
        return extend_name(word, byte) ? CALL_GOES_ON : CALL_IS_MALFORMED;
    if (word->length == 0)
        return CALL_IS_MALFORMED;
    end(self);
    return CALL_GOES_ON;
}

call_step read_xml_call(call_reader *self, char byte) {
    switch (self->at.stage) {
    case IN_NAME:
        return take_word(self, &self->name, byte, end_name);
    case IN_KEY:
        return take_word(self, &self->word, byte, end_key);
    case BEFORE_VALUE:
        self->at.stage = IN_VALUE;
        return byte == '\n' ? CALL_GOES_ON : take_value(self, byte);
    case IN_VALUE:
        return take_value(self, byte);
    default:
        return take_tag(self, byte);
    }
}
