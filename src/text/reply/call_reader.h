// Reading one tool call, a byte at a time, from just after its opening marker.
#pragma once

#include "text/reply/form.h"
#include "text/reply/json_text.h"

typedef enum call_step {
    CALL_GOES_ON,
    CALL_ENDS,        // with this byte
    CALL_ENDED,       // before it
    CALL_IS_MALFORMED // from this byte
} call_step;

enum { CALL_MAX_TAG = 40 };

// What the readers note as they go. Each call starts with a zeroed one.
typedef struct call_progress {
    int stage;
    json_scan scan;
    char tag[CALL_MAX_TAG]; // what may be the start of a marker
    size_t tag_length;
    const tool *called; // NULL if the name is not known, or not a tool's
    bool has_name;
    bool has_arguments;
    bool in_list;
    int member;     // of a JSON call: the one being read
    unsigned types; // of an XML argument
} call_progress;

typedef struct call_reader {
    const reply_form *form;
    bool is_unmarked; // no marker came, so it may be an ordinary answer
    call_progress at;
    buffer name;
    buffer word;      // a key
    buffer value;     // one whose type is not yet known
    buffer arguments; // what is new; the parser takes it once `is_certain`
    bool is_certain;  // it is a call, and the name is whole
} call_reader;

call_step read_json_call(call_reader *self, char byte);
call_step read_named_call(call_reader *self, char byte);
call_step read_xml_call(call_reader *self, char byte);
call_step read_marked_call(call_reader *self, char byte);

// Adds to a name or a key. False if none can go on so.
static inline bool extend_name(buffer *name, char byte) {
    buffer_append_char(name, byte);
    return (unsigned char)byte >= ' ' && name->length <= TOOL_NAME_MAX && !name->failed;
}
