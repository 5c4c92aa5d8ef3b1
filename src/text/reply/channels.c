// A header is held until it is whole. What turns out to be none goes back into the message before
// it, so a reply that only mentions a marker loses nothing.
#include "text/reply/channels.h"

#include "text/reply/parts.h"

enum { MAX_HEADER = TOOL_NAME_MAX + 256 };

static void take(channel_reader *self, char byte);

static void write_part(channel_reader *self, part_kind kind, const char *text, size_t length) {
    if (kind == PART_REASONING && self->form->keeps_reasoning_in_text)
        kind = PART_TEXT;
    self->failed |= !reply_parts_write(self->out, kind, text, length);
}

static void release(channel_reader *self, part_kind kind) {
    write_part(self, kind, self->held.data, self->held.length);
    buffer_truncate(&self->held, 0);
}

// ---- Headers, which hold no NUL ----

static const char *skip(const char *text, const char *word) {
    return strncmp(text, word, strlen(word)) == 0 ? text + strlen(word) : text;
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t\r\n");
}

// Whether the text starts with the word, or ends inside it.
static bool may_start(const char *text, const char *word) {
    return strncmp(text, word, MIN(strlen(text), strlen(word))) == 0;
}

static bool may_be_header(const buffer *held, char byte) {
    const char *start = skip_blanks(skip(held->data, HARMONY_END));
    if (held->length > MAX_HEADER || ((unsigned char)byte < ' ' && (*start || !is_blank(byte))))
        return false;
    return may_start(start, HARMONY_START) || may_start(start, HARMONY_CHANNEL) ||
           may_start(start, HARMONY_RECIPIENT) || may_start(start, HARMONY_MESSAGE);
}

// Whether a header that was cut off has nothing of the model's own in it.
static bool is_only_markup(const char *header) {
    static const char *const words[] = {HARMONY_END,       HARMONY_SPEAKER, HARMONY_CHANNEL,
                                        HARMONY_CONSTRAIN, HARMONY_MESSAGE, "analysis",
                                        "commentary",      "final",         "json"};
    const char *rest = skip_blanks(header);
    if (*rest != '<')
        return false;
    for (size_t i = 0; i < COUNT_OF(words);) {
        if (!may_start(rest, words[i])) {
            i++;
            continue;
        }
        if (strlen(rest) <= strlen(words[i]))
            return true;
        rest = skip_blanks(rest + strlen(words[i]));
        i = 0;
    }
    return false;
}

static bool is_on_channel(const char *header, const char *name) {
    const char *channel = strstr(header, HARMONY_CHANNEL);
    return channel && may_start(skip_blanks(skip(channel, HARMONY_CHANNEL)), name);
}

// A space ends the name, unless it is part of a tool's.
static size_t name_length(const tool_list *tools, const char *name) {
    size_t length = strcspn(name, " <");
    for (size_t i = 0; i < tools->count; i++) {
        const char *after = skip(name, tools->items[i].name);
        if (*after == ' ' || *after == '<')
            length = MAX(length, (size_t)(after - name));
    }
    return length;
}

// False if the message is to no tool.
static bool find_recipient(channel_reader *self) {
    const char *found = strstr(self->held.data, HARMONY_RECIPIENT);
    if (!found)
        return false;
    const char *recipient = skip(found, HARMONY_RECIPIENT);
    const char *name = skip(recipient, HARMONY_FUNCTIONS);
    buffer_truncate(&self->name, 0);
    buffer_append(&self->name, name, name_length(&self->form->tools, name));
    if (self->name.failed || self->name.length == 0)
        return false;
    return name != recipient ||
           (strcmp(self->name.data, "assistant") != 0 && strcmp(self->name.data, "user") != 0);
}

static void open_body(channel_reader *self, part_kind kind) {
    self->kind = kind;
    // In an answer that is JSON, a marker can only be inside one of its strings.
    self->stage = kind == PART_TEXT && self->form->answers_in_json ? CHANNEL_PASSING : CHANNEL_BODY;
}

// The end of the message before is no part of a call.
static void open_call(channel_reader *self) {
    buffer *held = &self->held;
    size_t ended = (size_t)(skip(held->data, HARMONY_END) - held->data);
    if (self->form->keeps_reasoning_in_text)
        write_part(self, PART_TEXT, held->data, ended);
    memmove(held->data, held->data + ended, held->length - ended);
    buffer_truncate(held, held->length - ended);
    if (!self->form->calls) {
        release(self, PART_TEXT);
        open_body(self, PART_TEXT);
        return;
    }
    self->scan = (json_scan){0};
    self->stage = CHANNEL_ARGUMENTS;
}

static void open_message(channel_reader *self) {
    if (find_recipient(self)) {
        open_call(self);
        return;
    }
    part_kind kind = is_on_channel(self->held.data, "analysis") ? PART_REASONING : PART_TEXT;
    if (self->form->keeps_reasoning_in_text &&
        (kind == PART_REASONING || self->kind == PART_REASONING))
        release(self, PART_TEXT);
    buffer_truncate(&self->held, 0);
    open_body(self, kind);
}

static void give_up_header(channel_reader *self) {
    buffer held = self->held;
    size_t ended = (size_t)(skip(held.data, HARMONY_END) - held.data);
    self->held = (buffer){0};
    write_part(self, self->kind, held.data, ended);
    open_body(self, self->kind);
    for (size_t i = ended; i < held.length; i++)
        take(self, held.data[i]);
    buffer_free(&held);
}

static void take_header(channel_reader *self, char byte) {
    buffer *held = &self->held;
    buffer_append_char(held, byte);
    if (held->failed)
        return;
    if (!may_be_header(held, byte))
        give_up_header(self);
    else if (byte == '>' && strstr(held->data, HARMONY_MESSAGE))
        open_message(self);
}

// ---- Messages ----

static void take_body(channel_reader *self, char byte) {
    if (byte != HARMONY_END[self->held.length])
        release(self, self->kind);
    if (byte != HARMONY_END[self->held.length]) {
        write_part(self, self->kind, &byte, 1);
        return;
    }
    buffer_append_char(&self->held, byte);
    if (self->held.length == strlen(HARMONY_END))
        self->stage = CHANNEL_HEADER;
}

static bool has_call_part(const channel_reader *self) {
    return self->scan.depth > 0;
}

// What has been streamed cannot be taken back, so it is marked.
static void cut_call_off(channel_reader *self) {
    self->out->items[self->out->count - 1].cut_off = true;
}

static void give_up_call(channel_reader *self, char byte) {
    bool was_last = has_call_part(self) && self->form->single_call;
    if (has_call_part(self))
        cut_call_off(self);
    release(self, PART_TEXT);
    open_body(self, PART_TEXT);
    if (was_last)
        self->stage = CHANNEL_PASSING;
    take(self, byte);
}

// The call appears with its opening brace, since the model also sends plain code to its own tools.
static void take_arguments(channel_reader *self, char byte) {
    bool is_first = !has_call_part(self);
    if (is_first && is_blank(byte)) {
        buffer_append_char(&self->held, byte);
        return;
    }
    if ((is_first && byte != '{') || !json_scan_take(&self->scan, byte)) {
        give_up_call(self, byte);
        return;
    }
    if (is_first && !reply_parts_add_call(self->out, self->name.data)) {
        self->failed = true;
        return;
    }
    write_part(self, PART_TOOL_CALL, &byte, 1);
    buffer_append_char(&self->held, byte);
    if (json_scan_is_whole(&self->scan)) {
        buffer_truncate(&self->held, 0);
        self->kind = PART_TEXT;
        self->stage = self->form->single_call ? CHANNEL_DISCARDING : CHANNEL_AFTER_CALL;
    }
}

static void follow_call(channel_reader *self, char byte) {
    if (is_blank(byte))
        return;
    self->stage = CHANNEL_BODY;
    take_body(self, byte);
}

static void take_plain(channel_reader *self, char byte) {
    if (self->stage == CHANNEL_PASSING)
        write_part(self, PART_TEXT, &byte, 1);
}

// ---- The whole reply ----

static bool has_failed(const channel_reader *self) {
    return self->failed || self->held.failed || self->name.failed;
}

static void take(channel_reader *self, char byte) {
    static void (*const takers[])(channel_reader *, char) = {
        [CHANNEL_HEADER] = take_header,       [CHANNEL_BODY] = take_body,
        [CHANNEL_ARGUMENTS] = take_arguments, [CHANNEL_AFTER_CALL] = follow_call,
        [CHANNEL_PASSING] = take_plain,       [CHANNEL_DISCARDING] = take_plain,
    };
    if (!has_failed(self))
        takers[self->stage](self, byte);
}

channel_reader channel_reader_start(const reply_form *form) {
    channel_reader self = {.form = form, .stage = CHANNEL_HEADER, .kind = PART_TEXT};
    if (form->starts_in_reasoning || form->starts_in_answer)
        open_body(&self, form->starts_in_reasoning ? PART_REASONING : PART_TEXT);
    return self;
}

void channel_reader_free(channel_reader *self) {
    buffer_free(&self->held);
    buffer_free(&self->name);
}

bool channel_reader_push(channel_reader *self, const char *text, size_t length, reply_parts *out) {
    self->out = out;
    for (size_t i = 0; i < length; i++)
        take(self, text[i]);
    return !has_failed(self);
}

bool channel_reader_end(channel_reader *self, reply_parts *out) {
    self->out = out;
    if (has_failed(self) || self->held.length == 0)
        return !has_failed(self);
    if (self->stage == CHANNEL_BODY) {
        release(self, self->kind);
    } else if (self->stage == CHANNEL_ARGUMENTS && has_call_part(self)) {
        cut_call_off(self);
    } else if (self->form->keeps_reasoning_in_text) {
        release(self, PART_TEXT);
    } else if (!is_only_markup(self->held.data)) {
        const char *rest = skip(self->held.data, HARMONY_END);
        write_part(self, PART_TEXT, rest, strlen(rest));
    }
    buffer_truncate(&self->held, 0);
    self->stage = CHANNEL_DISCARDING;
    return !has_failed(self);
}
