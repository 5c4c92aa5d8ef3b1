// JSON string escaping.
#include "server/json_write.h"

#include "base/utf8.h"

// Some clients split a stream at every Unicode line break, not only at '\n'.
static bool needs_escape(int32_t code) {
    return code < 0x20 || code == '"' || code == '\\' || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

static void write_escape(buffer *out, int32_t code) {
    if (code < 0)
        buffer_append_text(out, UTF8_REPLACEMENT);
    else if (code == '\n')
        buffer_append_text(out, "\\n");
    else if (code == '"' || code == '\\')
        buffer_append(out, (char[]){'\\', (char)code}, 2);
    else
        buffer_printf(out, "\\u%04x", (unsigned)code);
}

void json_write_escaped(buffer *out, const char *text, size_t length) {
    size_t written = 0;
    for (size_t at = 0, size; at < length; at += size) {
        int32_t code;
        size = utf8_decode(text + at, length - at, &code);
        if (needs_escape(code)) {
            buffer_append(out, text + written, at - written);
            write_escape(out, code);
            written = at + size;
        }
    }
    if (written < length)
        buffer_append(out, text + written, length - written);
}

void json_write_string(buffer *out, const char *text, size_t length) {
    buffer_append_char(out, '"');
    json_write_escaped(out, text, length);
    buffer_append_char(out, '"');
}

void json_write_text(buffer *out, const char *text) {
    if (text)
        json_write_string(out, text, strlen(text));
    else
        buffer_append_text(out, "null");
}

void json_write_bytes(buffer *out, const char *bytes, size_t length) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < length; i++)
        buffer_printf(out, i ? ",%d" : "%d", (unsigned char)bytes[i]);
    buffer_append_char(out, ']');
}

const char *json_bool_text(bool value) {
    return value ? "true" : "false";
}

void json_write_separator(buffer *out) {
    if (out->length > 0 && !strchr("[{", out->data[out->length - 1]))
        buffer_append_char(out, ',');
}
