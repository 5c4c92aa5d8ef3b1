#include "base/utf8.h"

size_t utf8_decode(const char *text, size_t length, int32_t *code) {
    const uint8_t *bytes = (const uint8_t *)text;
    uint8_t lead = bytes[0];
    if (lead < 0xC2 || lead > 0xF4) {
        *code = lead < 0x80 ? lead : UTF8_INVALID;
        return 1;
    }
    size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    // The second byte's range excludes overlong forms, surrogates and values past U+10FFFF.
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    int32_t value = lead & (0x7F >> size);
    for (size_t i = 1; i < size; i++) {
        if (i == length || bytes[i] < low || bytes[i] > high) {
            *code = i == length ? UTF8_INCOMPLETE : UTF8_INVALID;
            return i;
        }
        value = value << 6 | (bytes[i] & 0x3F);
        low = 0x80;
        high = 0xBF;
    }
    *code = value;
    return size;
}

size_t utf8_encode(int32_t code, char out[4]) {
    if (code < 0x80) {
        out[0] = (char)code;
        return 1;
    }
    size_t size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3F));
    out[0] = (char)(0xFF00 >> size | code);
    return size;
}

size_t utf8_valid_length(const char *text, size_t length) {
    size_t at = 0;
    while (at < length) {
        int32_t code;
        size_t size = utf8_decode(text + at, length - at, &code);
        if (code < 0)
            break;
        at += size;
    }
    return at;
}

void utf8_make_printable(char *text) {
    for (size_t left = strlen(text); left > 0;) {
        int32_t code;
        size_t size = utf8_decode(text, left, &code);
        if (code < 0x20 || (code >= 0x7F && code < 0xA0))
            memset(text, code == '\n' || code == '\r' || code == '\t' ? ' ' : '?', size);
        text += size;
        left -= size;
    }
}
