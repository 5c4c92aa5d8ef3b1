// A call as Gemma 4 writes it: call:name{key:<|"|>text<|"|>,other:[1,true]}. Keys are bare, and
// nothing in a string is escaped. It is turned into JSON as it comes, and the scan checks that.
#include "text/reply/call_reader.h"

enum { BEFORE_NAME, IN_NAME, BETWEEN, IN_KEY, IN_WORD, IN_MARK, IN_STRING, IN_JSON_STRING };

static bool write_json(call_reader *self, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (!json_scan_take(&self->at.scan, text[i]))
            return false;
    buffer_append(&self->arguments, text, length);
    return true;
}

static bool write_quote(call_reader *self) {
    return write_json(self, "\"", 1);
}

static marker_match extend_tag(call_progress *at, char byte, const char *marker) {
    at->tag[at->tag_length++] = byte;
    marker_match match = match_marker(at->tag, at->tag_length, marker);
    if (match == MATCH_WHOLE)
        at->tag_length = 0;
    return match;
}

// ---- Strings ----

static bool take_mark(call_reader *self, char byte) {
    marker_match match = extend_tag(&self->at, byte, MARK_STRING);
    self->at.stage = match == MATCH_WHOLE ? IN_STRING : IN_MARK;
    return match == MATCH_WHOLE ? write_quote(self) : match == MATCH_START;
}

static bool take_string(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (byte != MARK_STRING[at->tag_length]) {
        json_append_escaped(&self->arguments, at->tag, at->tag_length);
        at->tag_length = 0;
    }
    if (byte != MARK_STRING[at->tag_length]) {
        json_append_escaped(&self->arguments, &byte, 1);
        return true;
    }
    if (extend_tag(at, byte, MARK_STRING) != MATCH_WHOLE)
        return true;
    at->stage = BETWEEN;
    return write_quote(self);
}

// Models sometimes slip into JSON's own.
static bool take_json_string(call_reader *self, char byte) {
    bool written = write_json(self, &byte, 1);
    self->at.stage = json_scan_in_string(&self->at.scan) ? IN_JSON_STRING : BETWEEN;
    return written;
}

// ---- Keys, words and punctuation ----

static bool take_between(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (is_blank(byte))
        return true;
    if (byte == MARK_STRING[0])
        return take_mark(self, byte);
    if (byte == '"')
        return take_json_string(self, byte);
    if (byte == ',' || byte == ':')
        return write_json(self, (char[]){byte, ' '}, 2);
    if (byte && strchr("{}[]", byte))
        return write_json(self, &byte, 1);
    at->stage = json_scan_wants_key(&at->scan) ? IN_KEY : IN_WORD;
    buffer_truncate(&self->value, 0);
    buffer_append_char(&self->value, byte);
    return !self->value.failed;
}

static bool take_key(call_reader *self, char byte) {
    buffer *key = &self->value;
    if (byte != ':') {
        buffer_append_char(key, byte);
        return (unsigned char)byte >= ' ' && !strchr("{}<", byte);
    }
    while (is_blank(key->data[key->length - 1]))
        buffer_truncate(key, key->length - 1);
    self->at.stage = BETWEEN;
    write_quote(self);
    json_append_escaped(&self->arguments, key->data, key->length);
    return write_quote(self) && take_between(self, byte);
}

static bool take_word(call_reader *self, char byte) {
    if (!is_blank(byte) && byte != ',' && byte != '}' && byte != ']') {
        buffer_append_char(&self->value, byte);
        return (unsigned char)byte > ' ' && !strchr("\"{[:<", byte);
    }
    const char *word = self->value.data;
    size_t length = self->value.length;
    json_respell_python(&word, &length);
    self->at.stage = BETWEEN;
    // The space shows whether the word is whole, and keeps it from running into another.
    return write_json(self, word, length) && json_scan_take(&self->at.scan, ' ') &&
           take_between(self, byte);
}

// ---- The call ----

static bool take_opening(call_reader *self, char byte) {
    if (self->at.tag_length == 0 && is_blank(byte))
        return true;
    marker_match match = extend_tag(&self->at, byte, MARK_CALL);
    self->at.stage = match == MATCH_WHOLE ? IN_NAME : BEFORE_NAME;
    return match != MATCH_NONE;
}

static bool take_name(call_reader *self, char byte) {
    if (byte != '{')
        return byte != '<' && extend_name(&self->name, byte);
    self->at.stage = BETWEEN;
    self->is_certain = self->name.length > 0;
    return self->is_certain && write_json(self, &byte, 1);
}

call_step read_marked_call(call_reader *self, char byte) {
    static bool (*const takers[])(call_reader *, char) = {
        [BEFORE_NAME] = take_opening, [IN_NAME] = take_name,
        [BETWEEN] = take_between,     [IN_KEY] = take_key,
        [IN_WORD] = take_word,        [IN_MARK] = take_mark,
        [IN_STRING] = take_string,    [IN_JSON_STRING] = take_json_string,
    };
    if (!takers[self->at.stage](self, byte))
        return CALL_IS_MALFORMED;
    return json_scan_is_whole(&self->at.scan) ? CALL_ENDS : CALL_GOES_ON;
}
