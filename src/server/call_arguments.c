#include "server/call_arguments.h"

#include "server/json_read.h"

// By the rules for a body, since the client will send the call back in one.
json_object *call_arguments_parse(const reply_part *call, buffer *written) {
    if (call->cut_off || call->text.length == 0)
        return NULL;
    buffer text = {0};
    brisk_error error = {0};
    buffer_append(&text, call->text.data, call->text.length);
    json_object *arguments = json_parse_body(&text, &error);
    written->failed |= error.status == BRISK_OUT_OF_MEMORY;
    buffer_free(&text);
    return arguments;
}
