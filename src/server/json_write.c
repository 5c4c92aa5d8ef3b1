#include "server/json_write.h"

#include <inttypes.h>
#include <json-c/json_object_iterator.h>
#include <math.h>

#include "base/utf8.h"

// Some clients split a stream at every Unicode line break, not only at '\n'.
static bool needs_escape(int32_t code) {
    return code < 0x20 || code == '"' || code == '\\' || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

static void write_escape(buffer *out, int32_t code) {
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    if (code < 0)
        buffer_append_text(out, UTF8_REPLACEMENT);
    else if ((size_t)code < sizeof letters && letters[code])
        buffer_append(out, (char[]){'\\', letters[code]}, 2);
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

// json-c's own writer is not used, since it passes over a failed allocation.
static void write_number(buffer *out, json_object *number) {
    const char *source = json_object_get_userdata(number);
    double value = json_object_get_double(number);
    if (json_object_is_type(number, json_type_int) && value < 0)
        buffer_printf(out, "%" PRId64, json_object_get_int64(number));
    else if (json_object_is_type(number, json_type_int))
        buffer_printf(out, "%" PRIu64, json_object_get_uint64(number));
    else if (source)
        buffer_append_text(out, source);
    else
        buffer_printf(out, isfinite(value) ? "%.17g" : "null", value);
}

static void write_members(buffer *out, json_object *object) {
    buffer_append_char(out, '{');
    struct json_object_iterator end = json_object_iter_end(object);
    for (struct json_object_iterator at = json_object_iter_begin(object);
         !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        json_write_separator(out);
        json_write_text(out, json_object_iter_peek_name(&at));
        buffer_append_char(out, ':');
        json_write_value(out, json_object_iter_peek_value(&at));
    }
    buffer_append_char(out, '}');
}

static void write_items(buffer *out, json_object *array) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < json_object_array_length(array); i++) {
        json_write_separator(out);
        json_write_value(out, json_object_array_get_idx(array, i));
    }
    buffer_append_char(out, ']');
}

void json_write_value(buffer *out, json_object *value) {
    json_type type = json_object_get_type(value);
    if (type == json_type_object) {
        write_members(out, value);
    } else if (type == json_type_array) {
        write_items(out, value);
    } else if (type == json_type_string) {
        json_write_string(out, json_object_get_string(value),
                          (size_t)json_object_get_string_len(value));
    } else if (type == json_type_int || type == json_type_double) {
        write_number(out, value);
    } else {
        buffer_append_text(out, value ? json_bool_text(json_object_get_boolean(value)) : "null");
    }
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
