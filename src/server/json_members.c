#include "server/json_members.h"

void json_write_key(buffer *out, const char *key) {
    json_write_separator(out);
    buffer_printf(out, "\"%s\":", key);
}

void json_open_member(buffer *out, const char *key, char bracket) {
    json_write_key(out, key);
    buffer_append_char(out, bracket);
}

void json_open_item(buffer *out) {
    json_write_separator(out);
    buffer_append_char(out, '{');
}

void json_text_member(buffer *out, const char *key, const char *text) {
    json_write_key(out, key);
    json_write_text(out, *text ? text : NULL);
}

void json_number_member(buffer *out, const char *key, double value) {
    json_write_key(out, key);
    buffer_printf(out, "%.9g", value);
}

void json_bool_member(buffer *out, const char *key, bool value) {
    json_write_key(out, key);
    buffer_append_text(out, json_bool_text(value));
}
