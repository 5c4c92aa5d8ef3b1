// A call as Mistral's later models write it: name[CALL_ID]id[ARGS]{...}, where the id is optional.
#include "text/reply/call_reader.h"

enum { IN_NAME, IN_MARKER, IN_ID, BEFORE_ARGUMENTS, IN_ARGUMENTS };

static bool take_marker(call_reader *self, char byte) {
    call_progress *at = &self->at;
    at->stage = IN_MARKER;
    at->tag[at->tag_length++] = byte;
    marker_match id = match_marker(at->tag, at->tag_length, MARK_CALL_ID);
    marker_match arguments = match_marker(at->tag, at->tag_length, MARK_ARGUMENTS);
    if (id == MATCH_WHOLE || arguments == MATCH_WHOLE) {
        at->stage = id == MATCH_WHOLE ? IN_ID : BEFORE_ARGUMENTS;
        at->tag_length = 0;
        self->is_certain = true;
    }
    return id != MATCH_NONE || arguments != MATCH_NONE;
}

static bool take_head(call_reader *self, char byte) {
    if (self->at.stage == IN_MARKER || (byte == '[' && self->name.length > 0))
        return take_marker(self, byte);
    if (self->at.stage == IN_ID)
        return extend_name(&self->word, byte);
    if (self->name.length == 0 && is_blank(byte))
        return true;
    return byte != '[' && extend_name(&self->name, byte);
}

call_step read_named_call(call_reader *self, char byte) {
    call_progress *at = &self->at;
    if (at->stage < BEFORE_ARGUMENTS)
        return take_head(self, byte) ? CALL_GOES_ON : CALL_IS_MALFORMED;
    if (at->stage == BEFORE_ARGUMENTS && byte != '{')
        return is_blank(byte) ? CALL_GOES_ON : CALL_IS_MALFORMED;
    at->stage = IN_ARGUMENTS;
    if (!json_scan_take(&at->scan, byte))
        return CALL_IS_MALFORMED;
    buffer_append_char(&self->arguments, byte);
    return json_scan_is_whole(&at->scan) ? CALL_ENDS : CALL_GOES_ON;
}
