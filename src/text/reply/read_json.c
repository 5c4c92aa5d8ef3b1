// A call as a JSON object, with its name and its arguments in either order.
#include "text/reply/call_reader.h"

enum { BEFORE_OBJECT, BEFORE_KEY, IN_KEY, BEFORE_VALUE, IN_VALUE };
enum { MEMBER_OTHER, MEMBER_NAME, MEMBER_ARGUMENTS };

static bool key_is(const call_reader *self, const char *key) {
    return self->word.length == strlen(key) && memcmp(self->word.data, key, strlen(key)) == 0;
}

static bool open_object(call_progress *at, char byte) {
    if (byte == '[' && !at->in_list)
        return at->in_list = true;
    if (byte == '{')
        at->stage = BEFORE_KEY;
    return (byte == '{' || is_blank(byte)) && json_scan_take(&at->scan, byte);
}

// An ordinary answer is told by its first key, so that it need not wait.
static bool end_key(call_reader *self) {
    call_progress *at = &self->at;
    at->stage = BEFORE_VALUE;
    at->member = MEMBER_OTHER;
    if (key_is(self, "name") && !at->has_name)
        at->member = MEMBER_NAME;
    else if ((key_is(self, "arguments") || key_is(self, "parameters")) && !at->has_arguments)
        at->member = MEMBER_ARGUMENTS;
    return at->member != MEMBER_OTHER || self->is_certain || !self->is_unmarked ||
           key_is(self, "type");
}

static bool start_value(call_reader *self, char byte) {
    call_progress *at = &self->at;
    at->stage = IN_VALUE;
    if (at->member != MEMBER_ARGUMENTS)
        return at->member == MEMBER_OTHER || byte == '"';
    if (byte != '{')
        return false;
    at->has_arguments = true;
    self->is_certain = at->has_name;
    buffer_append_char(&self->arguments, byte);
    return true;
}

static bool take_name(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (json_scan_in_string(&at->scan))
        return byte != '\\' && extend_name(&self->name, byte);
    if (self->name.length == 0 ||
        (self->is_unmarked && !tool_list_find(&self->form->tools, self->name.data)))
        return false;
    at->has_name = true;
    at->stage = BEFORE_KEY;
    self->is_certain = !self->is_unmarked || at->has_arguments;
    return true;
}

static bool take_value(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (at->member == MEMBER_NAME)
        return take_name(self, byte);
    if (at->member == MEMBER_ARGUMENTS)
        buffer_append_char(&self->arguments, byte);
    // The rest of another member's number or word holds no quote, so it is skipped as well.
    if (at->scan.depth <= 1 && !json_scan_in_string(&at->scan))
        at->stage = BEFORE_KEY;
    return true;
}

// The scan has already taken the byte.
static bool take_member(call_reader *self, char byte) {
    call_progress *at = &self->at;
    switch (at->stage) {
    case BEFORE_KEY:
        buffer_truncate(&self->word, 0);
        at->stage = byte == '"' ? IN_KEY : BEFORE_KEY;
        return true;
    case IN_KEY:
        return json_scan_in_string(&at->scan) ? extend_name(&self->word, byte) : end_key(self);
    case BEFORE_VALUE:
        return byte == ':' || is_blank(byte) || start_value(self, byte);
    default:
        return take_value(self, byte);
    }
}

call_step read_json_call(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (at->stage == BEFORE_OBJECT)
        return open_object(at, byte) ? CALL_GOES_ON : CALL_IS_MALFORMED;
    // Models often forget the last brace, and nothing is in doubt by then.
    bool has_all = self->is_certain && at->has_arguments && at->stage == BEFORE_KEY;
    if (!json_scan_take(&at->scan, byte))
        return has_all ? CALL_ENDED : CALL_IS_MALFORMED;
    if (!json_scan_is_whole(&at->scan))
        return take_member(self, byte) ? CALL_GOES_ON : CALL_IS_MALFORMED;
    if (!self->is_certain)
        return CALL_IS_MALFORMED;
    if (!at->has_arguments)
        buffer_append_text(&self->arguments, "{}");
    return CALL_ENDS;
}
