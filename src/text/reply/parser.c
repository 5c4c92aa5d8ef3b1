// Splits a reply into reasoning, text and calls. It goes a byte at a time and holds back only what
// may yet be a marker or the white space around one, so how the text arrives cannot matter.
#include <stdlib.h>

#include "text/reply/call_reader.h"
#include "text/reply/channels.h"
#include "text/reply/parts.h"

typedef enum parser_mode {
    BEFORE_REASONING,
    IN_REASONING,
    IN_TEXT,
    IN_CALL,
    AFTER_CALL,
    PASSING,    // the rest is text
    DISCARDING, // the one call that was allowed has been made
} parser_mode;

struct reply_parser {
    const reply_form *form;
    reply_parts *out;
    parser_mode mode;
    buffer held;       // white space, then the start of a marker; or all of a call so far
    size_t blanks;     // how much of it is that white space
    bool skips_breaks; // a marker of reasoning came last
    bool has_text;     // since the last marker
    bool in_group;     // another call may follow without a marker
    bool call_has_part;
    call_reader call;
    bool failed;
    channel_reader channels; // in place of all this, if the form has them
};

static void take(reply_parser *self, char byte);

static void write_part(reply_parser *self, part_kind kind, const char *text, size_t length) {
    if (kind == PART_REASONING && self->form->keeps_reasoning_in_text)
        kind = PART_TEXT;
    self->failed |= !reply_parts_write(self->out, kind, text, length);
}

// Writes the start of what is held, and drops the rest.
static void release(reply_parser *self, part_kind kind, size_t length) {
    write_part(self, kind, self->held.data, length);
    buffer_truncate(&self->held, 0);
    self->blanks = 0;
}

static size_t blanks_less_breaks(const reply_parser *self, size_t most_breaks) {
    size_t kept = self->blanks;
    while (kept > 0 && self->blanks - kept < most_breaks && self->held.data[kept - 1] == '\n')
        kept--;
    return kept;
}

// Holds the byte if it is white space before a marker, or the marker's next.
static marker_match hold(reply_parser *self, char byte, const char *marker) {
    size_t matched = self->held.length - self->blanks;
    bool is_leading_blank = matched == 0 && is_blank(byte);
    if (!is_leading_blank && byte != marker[matched])
        return MATCH_NONE;
    buffer_append_char(&self->held, byte);
    self->blanks += is_leading_blank && !self->held.failed;
    return is_leading_blank || marker[matched + 1] ? MATCH_START : MATCH_WHOLE;
}

// Writes what comes before the marker. True when the marker is whole, and still held.
static bool write_until(reply_parser *self, part_kind kind, char byte, const char *marker) {
    marker_match match = hold(self, byte, marker);
    if (match != MATCH_NONE)
        return match == MATCH_WHOLE;
    self->has_text = true;
    release(self, kind, self->held.length);
    if (!hold(self, byte, marker))
        write_part(self, kind, &byte, 1);
    return false;
}

// Reads what was held again, in another mode.
static void retake(reply_parser *self, parser_mode mode, char byte) {
    buffer held = self->held;
    self->held = (buffer){.failed = held.failed};
    self->blanks = 0;
    self->mode = mode;
    for (size_t i = 0; i < held.length; i++)
        take(self, held.data[i]);
    buffer_free(&held);
    take(self, byte);
}

// ---- Reasoning ----

static parser_mode answer_mode(const reply_form *form) {
    return form->calls ? IN_TEXT : PASSING;
}

static bool drops_padding(const reply_form *form) {
    return form->reasoning->is_padded && !form->keeps_reasoning_in_text;
}

static void pass_reasoning_marker(reply_parser *self, parser_mode next) {
    const reply_form *form = self->form;
    size_t kept = next == IN_REASONING ? 0 : blanks_less_breaks(self, drops_padding(form) ? -1 : 0);
    release(self, PART_REASONING, form->keeps_reasoning_in_text ? self->held.length : kept);
    self->skips_breaks = drops_padding(form);
    self->has_text = false;
    self->mode = next;
}

static void await_reasoning(reply_parser *self, char byte) {
    marker_match match = hold(self, byte, self->form->reasoning->open);
    if (match == MATCH_WHOLE)
        pass_reasoning_marker(self, IN_REASONING);
    else if (match == MATCH_NONE)
        retake(self, answer_mode(self->form), byte);
}

static void take_reasoning(reply_parser *self, char byte) {
    if (write_until(self, PART_REASONING, byte, self->form->reasoning->close))
        pass_reasoning_marker(self, answer_mode(self->form));
}

// ---- Calls ----

static void start_call(reply_parser *self, bool is_unmarked) {
    call_reader *call = &self->call;
    call->at = (call_progress){0};
    call->is_unmarked = is_unmarked;
    call->is_certain = self->call_has_part = false;
    buffer_truncate(&call->name, 0);
    buffer_truncate(&call->word, 0);
    buffer_truncate(&call->arguments, 0);
    self->mode = IN_CALL;
}

// The text before the call stays held until there surely is one.
static void show_call(reply_parser *self) {
    call_reader *call = &self->call;
    if (!self->call_has_part) {
        size_t gap = self->form->calls->gap;
        write_part(self, PART_TEXT, self->held.data,
                   self->has_text ? blanks_less_breaks(self, gap) : 0);
        self->call_has_part = reply_parts_add_call(self->out, call->name.data);
        self->failed |= !self->call_has_part;
    }
    if (self->call_has_part)
        write_part(self, PART_TOOL_CALL, call->arguments.data, call->arguments.length);
    buffer_truncate(&call->arguments, 0);
}

static void finish_call(reply_parser *self) {
    const call_syntax *syntax = self->form->calls;
    release(self, PART_TEXT, 0);
    self->has_text = false;
    self->in_group |= self->call.at.in_list || syntax->may_omit_open ||
                      (syntax->body == BODY_JSON && syntax->close);
    self->mode = self->form->single_call ? DISCARDING : AFTER_CALL;
}

// What has been streamed cannot be taken back, so it is marked.
static void cut_call_off(reply_parser *self) {
    self->out->items[self->out->count - 1].cut_off = true;
}

static void give_up_call(reply_parser *self) {
    if (self->call_has_part)
        cut_call_off(self);
    release(self, PART_TEXT, self->held.length);
    self->has_text = true;
    self->in_group = false;
    bool reads_on =
        !self->form->answers_in_json && !(self->call_has_part && self->form->single_call);
    self->mode = reads_on ? IN_TEXT : PASSING;
}

static void take_call(reply_parser *self, char byte) {
    static call_step (*const readers[])(call_reader *, char) = {[BODY_JSON] = read_json_call,
                                                                [BODY_NAMED] = read_named_call,
                                                                [BODY_XML] = read_xml_call,
                                                                [BODY_MARKED] = read_marked_call};
    call_step step = readers[self->form->calls->body](&self->call, byte);
    if (self->call.is_certain)
        show_call(self);
    if (step == CALL_GOES_ON)
        buffer_append_char(&self->held, byte);
    else if (step == CALL_IS_MALFORMED)
        give_up_call(self);
    else
        finish_call(self);
    if (step == CALL_ENDED || step == CALL_IS_MALFORMED)
        take(self, byte);
}

static void take_text(reply_parser *self, char byte) {
    const call_syntax *syntax = self->form->calls;
    bool is_first = !self->has_text && self->held.length == self->blanks;
    if (is_first && byte == '{' && syntax->may_omit_open) {
        start_call(self, true);
        take_call(self, byte);
    } else if (write_until(self, PART_TEXT, byte, syntax->open)) {
        start_call(self, false);
    } else if (self->has_text && self->form->answers_in_json) {
        // From here, a marker can only be inside one of the answer's strings.
        release(self, PART_TEXT, self->held.length);
        self->mode = PASSING;
    }
}

// Drops the punctuation of a list and the closing marker.
static void follow_call(reply_parser *self, char byte) {
    const call_syntax *syntax = self->form->calls;
    bool is_between = self->held.length == 0, is_listed = is_between && self->in_group;
    if ((is_between && is_blank(byte)) || (is_listed && (byte == ',' || byte == ';')))
        return;
    if (is_listed && byte == ']') {
        self->in_group = false;
    } else if (is_listed && byte == '{') {
        start_call(self, syntax->may_omit_open);
        take_call(self, byte);
    } else {
        marker_match match = syntax->close ? hold(self, byte, syntax->close) : MATCH_NONE;
        self->in_group = false;
        if (match == MATCH_WHOLE)
            release(self, PART_TEXT, 0);
        else if (match == MATCH_NONE)
            retake(self, IN_TEXT, byte);
    }
}

// ---- The whole reply ----

static void take_plain(reply_parser *self, char byte) {
    if (self->mode == PASSING)
        write_part(self, PART_TEXT, &byte, 1);
}

static void take(reply_parser *self, char byte) {
    static void (*const takers[])(reply_parser *, char) = {
        [BEFORE_REASONING] = await_reasoning,
        [IN_REASONING] = take_reasoning,
        [IN_TEXT] = take_text,
        [IN_CALL] = take_call,
        [AFTER_CALL] = follow_call,
        [PASSING] = take_plain,
        [DISCARDING] = take_plain,
    };
    self->skips_breaks &= byte == '\n';
    if (!self->skips_breaks)
        takers[self->mode](self, byte);
}

reply_parser *reply_parser_new(const reply_form *form) {
    reply_parser *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->form = self->call.form = form;
    self->channels = channel_reader_start(form);
    self->mode = answer_mode(form);
    if (form->reasoning && (form->calls || !form->keeps_reasoning_in_text)) {
        self->mode = form->starts_in_reasoning ? IN_REASONING : BEFORE_REASONING;
        self->skips_breaks = form->starts_in_reasoning && drops_padding(form);
    }
    return self;
}

void reply_parser_free(reply_parser *self) {
    if (!self)
        return;
    buffer_free(&self->held);
    buffer_free(&self->call.name);
    buffer_free(&self->call.word);
    buffer_free(&self->call.value);
    buffer_free(&self->call.arguments);
    channel_reader_free(&self->channels);
    free(self);
}

static bool has_failed(const reply_parser *self) {
    const call_reader *call = &self->call;
    return self->failed || self->held.failed || call->name.failed || call->word.failed ||
           call->value.failed || call->arguments.failed;
}

bool reply_parser_push(reply_parser *self, const char *text, size_t length, reply_parts *out) {
    if (self->form->has_channels)
        return channel_reader_push(&self->channels, text, length, out);
    self->out = out;
    for (size_t i = 0; i < length && !has_failed(self); i++)
        take(self, text[i]);
    return !has_failed(self);
}

bool reply_parser_end(reply_parser *self, reply_parts *out) {
    if (self->form->has_channels)
        return channel_reader_end(&self->channels, out);
    self->out = out;
    if (self->mode == IN_CALL && self->call_has_part)
        cut_call_off(self);
    else if (self->mode != AFTER_CALL)
        release(self, self->mode == IN_REASONING ? PART_REASONING : PART_TEXT, self->held.length);
    self->mode = DISCARDING;
    return !has_failed(self);
}
