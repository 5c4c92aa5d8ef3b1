// UTF-8 strings in which every byte remembers whether the template or the conversation wrote it.
#pragma once

#include "text/jinja/context.h"
#include "text/prompt.h"

// Bytes never change once written, so slices share them. The room behind the bytes belongs to one
// string, which lets it grow in place. A copy of the struct must give up `spare`.
typedef struct string {
    char *bytes;    // never NULL, and not terminated
    uint8_t *marks; // a prompt_mark for each byte, or NULL if `mark` covers them all
    size_t length;
    size_t spare;
    uint8_t mark;
    bool is_markup; // from the `safe` filter: `+` escapes the other operand as HTML
} string;

// The arguments for a "%.*s" in a message.
#define STRING_SHOWN(text) (int)MIN((text)->length, 80), (text)->bytes

#define STRING_NOT_FOUND SIZE_MAX

enum { STRING_START = 1, STRING_END = 2, STRING_BOTH_ENDS = 3 };

typedef enum letter_case { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZED, CASE_TITLE } letter_case;

// Borrows the bytes.
static inline string string_view(const char *bytes, size_t length, prompt_mark mark) {
    return (string){.bytes = length ? (char *)bytes : "", .length = length, .mark = mark};
}

static inline prompt_mark string_mark_at(const string *text, size_t offset) {
    return text->marks ? text->marks[offset] : text->mark;
}

static inline bool string_equals(const string *left, const string *right) {
    return left->length == right->length && memcmp(left->bytes, right->bytes, left->length) == 0;
}

bool string_is(const string *text, const char *word);

// ---- Building. Offsets are in bytes. ----

string *string_new(context *run);
string *string_borrow(context *run, const char *text, prompt_mark mark);
string *string_slice(context *run, const string *text, size_t start, size_t end);
// Takes over the room behind left, so that a chain of concatenations takes linear time.
string *string_concat(context *run, string *left, const string *right);
void string_append(context *run, string *out, const string *text);
void string_append_part(context *run, string *out, const string *text, size_t start, size_t end);
void string_append_text(context *run, string *out, const char *text, prompt_mark mark);
void string_append_code(context *run, string *out, int32_t code, prompt_mark mark);
void string_append_repeated(context *run, string *out, const string *text, int64_t times);
void string_append_to_prompt(const string *text, prompt *out);
const char *string_terminated(context *run, const string *text);

// ---- Characters ----

// The offsets of the neighbouring characters.
size_t string_next(const string *text, size_t offset);
size_t string_previous(const string *text, size_t offset);
// Negative for bad UTF-8.
int32_t string_code_at(const string *text, size_t offset);
size_t string_count(context *run, const string *text);
// The offset of a character, counted from the end if negative, and clamped to the string.
size_t string_offset(context *run, const string *text, int64_t index);
bool code_is_space(int32_t code);
bool code_is_letter(int32_t code);

// ---- Python's operations ----

size_t string_find(context *run, const string *text, const string *part, size_t from);
// The last match that ends at or before `end`.
size_t string_find_last(context *run, const string *text, const string *part, size_t end);
// Removes whitespace if characters is NULL.
string *string_strip(context *run, const string *text, const string *characters, int ends);
// A negative limit is none.
string *string_replace(context *run, const string *text, const string *old,
                       const string *replacement, int64_t limit);
string *string_change_case(context *run, const string *text, letter_case wanted);
string *string_escape_html(context *run, string *text);
