// Building, walking and transforming marked strings.
#include "text/jinja/marked_string.h"

#include <utf8proc.h>

#include "base/utf8.h"

bool string_is(const string *text, const char *word) {
    return strlen(word) == text->length && memcmp(text->bytes, word, text->length) == 0;
}

string *string_new(context *run) {
    return CONTEXT_NEW(run, string, .bytes = "");
}

string *string_borrow(context *run, const char *text, prompt_mark mark) {
    string view = string_view(text, strlen(text), mark);
    return context_copy(run, &view, sizeof view);
}

string *string_slice(context *run, const string *text, size_t start, size_t end) {
    return CONTEXT_NEW(run, string, .bytes = text->bytes + start, .length = end - start,
                       .marks = text->marks ? text->marks + start : NULL, .mark = text->mark);
}

static void copy_part(string *out, const string *text, size_t start, size_t length) {
    memcpy(out->bytes + out->length, text->bytes + start, length);
    if (text->marks)
        memcpy(out->marks + out->length, text->marks + start, length);
    else
        memset(out->marks + out->length, text->mark, length);
    out->length += length;
    out->spare -= length;
}

void string_append_part(context *run, string *out, const string *text, size_t start, size_t end) {
    size_t length = end - start;
    if (length == 0)
        return;
    if (length > out->spare) {
        size_t capacity = 2 * out->length + length + 16;
        char *memory = context_allocate(run, capacity, 2);
        string grown = {.bytes = memory, .marks = (uint8_t *)memory + capacity, .spare = capacity};
        copy_part(&grown, out, 0, out->length);
        *out = grown;
    }
    copy_part(out, text, start, length);
}

void string_append(context *run, string *out, const string *text) {
    string_append_part(run, out, text, 0, text->length);
}

void string_append_text(context *run, string *out, const char *text, prompt_mark mark) {
    string view = string_view(text, strlen(text), mark);
    string_append(run, out, &view);
}

void string_append_code(context *run, string *out, int32_t code, prompt_mark mark) {
    char bytes[4];
    string view = string_view(bytes, utf8_encode(code, bytes), mark);
    string_append(run, out, &view);
}

void string_append_repeated(context *run, string *out, const string *text, int64_t times) {
    for (; times > 0 && text->length > 0; times--)
        string_append(run, out, text);
}

string *string_concat(context *run, string *left, const string *right) {
    string *joined = context_copy(run, left, sizeof *left);
    // A template's constants are shared by threads; they have no room, and so are never written.
    if (left->spare)
        left->spare = 0;
    string_append(run, joined, right);
    joined->is_markup = false;
    return joined;
}

void string_append_to_prompt(const string *text, prompt *out) {
    for (size_t start = 0, end = 0; start < text->length; start = end) {
        prompt_mark mark = string_mark_at(text, start);
        while (end < text->length && string_mark_at(text, end) == mark)
            end++;
        prompt_append(out, text->bytes + start, end - start, mark);
    }
}

const char *string_terminated(context *run, const string *text) {
    char *copy = context_allocate(run, text->length + 1, 1);
    memcpy(copy, text->bytes, text->length);
    copy[text->length] = '\0';
    return copy;
}

static bool is_continuation(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

// Both directions stop after a character's greatest length, so that bad UTF-8 costs no more.
size_t string_next(const string *text, size_t offset) {
    size_t limit = MIN(offset + 4, text->length);
    do
        offset++;
    while (offset < limit && is_continuation(text->bytes[offset]));
    return offset;
}

size_t string_previous(const string *text, size_t offset) {
    size_t limit = offset - MIN(offset, 4);
    do
        offset--;
    while (offset > limit && is_continuation(text->bytes[offset]));
    return offset;
}

int32_t string_code_at(const string *text, size_t offset) {
    int32_t code;
    utf8_decode(text->bytes + offset, text->length - offset, &code);
    return code;
}

size_t string_count(context *run, const string *text) {
    context_spend(run, text->length / 8);
    size_t count = 0;
    for (size_t at = 0; at < text->length; at = string_next(text, at))
        count++;
    return count;
}

size_t string_offset(context *run, const string *text, int64_t index) {
    bool backward = index < 0;
    size_t at = backward ? text->length : 0;
    for (; index > 0 && at < text->length; index--)
        at = string_next(text, at);
    for (; index < 0 && at > 0; index++)
        at = string_previous(text, at);
    context_spend(run, (backward ? text->length - at : at) / 8);
    return at;
}

bool code_is_space(int32_t code) {
    if (code < 0x80)
        return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    utf8proc_category_t category = utf8proc_category(code);
    return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool code_is_letter(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

size_t string_find(context *run, const string *text, const string *part, size_t from) {
    const char *match = memmem(text->bytes + from, text->length - from, part->bytes, part->length);
    size_t end = match ? (size_t)(match - text->bytes) : text->length;
    context_spend(run, 1 + (end - from + part->length) / 8);
    return match ? end : STRING_NOT_FOUND;
}

size_t string_find_last(context *run, const string *text, const string *part, size_t end) {
    for (size_t after = end + 1; after > part->length; after--) {
        size_t start = after - 1 - part->length;
        context_spend_bytes(run, part->length);
        if (memcmp(text->bytes + start, part->bytes, part->length) == 0)
            return start;
    }
    return STRING_NOT_FOUND;
}

static bool is_stripped(context *run, const string *text, size_t at, const string *characters) {
    context_spend(run, 1);
    if (!characters)
        return code_is_space(string_code_at(text, at));
    string character = string_view(text->bytes + at, string_next(text, at) - at, PROMPT_CONTENT);
    return string_find(run, characters, &character, 0) != STRING_NOT_FOUND;
}

string *string_strip(context *run, const string *text, const string *characters, int ends) {
    size_t start = 0;
    size_t end = text->length;
    while ((ends & STRING_START) && start < end && is_stripped(run, text, start, characters))
        start = string_next(text, start);
    while ((ends & STRING_END) && start < end &&
           is_stripped(run, text, string_previous(text, end), characters))
        end = string_previous(text, end);
    return string_slice(run, text, start, MAX(start, end));
}

string *string_replace(context *run, const string *text, const string *old,
                       const string *replacement, int64_t limit) {
    string *out = string_new(run);
    size_t copied = 0;
    for (size_t from = 0; limit != 0 && from <= text->length; limit -= limit > 0) {
        size_t match = string_find(run, text, old, from);
        if (match == STRING_NOT_FOUND)
            break;
        string_append_part(run, out, text, copied, match);
        string_append(run, out, replacement);
        copied = match + old->length;
        from = old->length ? copied : string_next(text, match);
    }
    if (copied == 0 && out->length == 0)
        return string_slice(run, text, 0, text->length);
    string_append_part(run, out, text, copied, text->length);
    return out;
}

static bool has_case(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

string *string_change_case(context *run, const string *text, letter_case wanted) {
    enum { SHARP_S = 0xDF, DOTTED_I = 0x130, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };
    string *out = string_new(run);
    bool in_word = false;
    for (size_t at = 0, next; at < text->length; at = next) {
        next = string_next(text, at);
        int32_t code = string_code_at(text, at);
        prompt_mark mark = string_mark_at(text, at);
        bool upper = wanted == CASE_UPPER || (wanted == CASE_CAPITALIZED && at == 0) ||
                     (wanted == CASE_TITLE && !in_word);
        if (code < 0)
            string_append_part(run, out, text, at, next);
        else if (upper && code == SHARP_S)
            string_append_text(run, out, wanted == CASE_UPPER ? "SS" : "Ss", mark);
        else if (upper)
            string_append_code(run, out, utf8proc_toupper(code), mark);
        else if (code == DOTTED_I)
            string_append_text(run, out, "i\xCC\x87", mark);
        else if (code == SIGMA && in_word &&
                 (next == text->length || !has_case(string_code_at(text, next))))
            string_append_code(run, out, FINAL_SIGMA, mark);
        else
            string_append_code(run, out, utf8proc_tolower(code), mark);
        in_word = has_case(code);
    }
    return out;
}

string *string_escape_html(context *run, string *text) {
    static const char special[] = {'&', '<', '>', '"', '\''};
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
    if (text->is_markup)
        return text;
    string *out = string_new(run);
    for (size_t at = 0; at < text->length; at++) {
        const char *found = memchr(special, text->bytes[at], sizeof special);
        if (found)
            string_append_text(run, out, entities[found - special], string_mark_at(text, at));
        else
            string_append_part(run, out, text, at, at + 1);
    }
    out->is_markup = true;
    return out;
}
