// Recognising byte-order marks and UTF-16, which iconv converts.
#include "base/encoding.h"

#include <errno.h>
#include <iconv.h>

#include "base/utf8.h"

#define UTF8_MARK "\xEF\xBB\xBF"

static bool starts_with(const buffer *text, const char *mark) {
    return text->length >= strlen(mark) && memcmp(text->data, mark, strlen(mark)) == 0;
}

// iconv's name for it, or NULL. With no mark, the zero halves of two ASCII characters tell.
static const char *utf16_kind(const buffer *text) {
    const char *bytes = text->data;
    bool whole = text->length >= 4 && text->length % 2 == 0;
    if (starts_with(text, "\xFF\xFE") || (whole && bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
        return "UTF-16LE";
    if (starts_with(text, "\xFE\xFF") || (whole && !bytes[0] && bytes[1] && !bytes[2] && bytes[3]))
        return "UTF-16BE";
    return NULL;
}

static bool convert(buffer *text, const char *kind, brisk_error *error) {
    iconv_t converter = iconv_open("UTF-8", kind);
    if ((intptr_t)converter == -1 && errno == ENOMEM)
        return error_no_memory(error);
    if ((intptr_t)converter == -1)
        return error_field(error, "", "this system cannot read %s text; save it as UTF-8", kind);
    buffer converted = {0};
    size_t left = text->length, room = text->length / 2 * 3;
    bool ok = buffer_reserve(&converted, room) || error_no_memory(error);
    char *from = text->data, *to = converted.data;
    if (ok && iconv(converter, &from, &left, &to, &room) == (size_t)-1)
        ok = error_field(error, "", "the text is damaged %s at byte %zu; save it as UTF-8", kind,
                         text->length - left);
    iconv_close(converter);
    if (!ok) {
        buffer_free(&converted);
        return false;
    }
    *to = '\0';
    converted.length = (size_t)(to - converted.data);
    buffer_free(text);
    *text = converted;
    return true;
}

bool encoding_to_utf8(buffer *text, brisk_error *error) {
    if (starts_with(text, "\xFF\xFE") && text->length >= 4 && !text->data[2] && !text->data[3])
        return error_field(error, "", "the text is UTF-32; save it as UTF-8");
    const char *kind = utf16_kind(text);
    if (kind && !convert(text, kind, error))
        return false;
    if (starts_with(text, UTF8_MARK)) {
        size_t length = text->length - strlen(UTF8_MARK);
        memmove(text->data, text->data + strlen(UTF8_MARK), length);
        buffer_truncate(text, length);
    }
    return true;
}

bool encoding_check_utf8(const buffer *text, brisk_error *error) {
    size_t valid = utf8_valid_length(text->data, text->length);
    int32_t code = 0;
    if (valid < text->length)
        utf8_decode(text->data + valid, text->length - valid, &code);
    if (code != UTF8_INVALID)
        return true;
    size_t line = 1;
    for (size_t i = 0; i < valid; i++)
        line += text->data[i] == '\n';
    return error_field(error, "", "the text is not UTF-8 at byte %zu, line %zu; save it as UTF-8",
                       valid, line);
}

void encoding_unify_line_ends(buffer *text) {
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++) {
        if (text->data[i] != '\r')
            text->data[kept++] = text->data[i];
        else if (text->data[i + 1] != '\n')
            text->data[kept++] = '\n';
    }
    buffer_truncate(text, kept);
}
