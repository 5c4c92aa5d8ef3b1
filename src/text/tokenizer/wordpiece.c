// In the token table, a piece that starts a word has a space before it, and the others have none.
#include "text/tokenizer/wordpiece.h"

#include <utf8proc.h>

#include "base/utf8.h"

enum { REPLACEMENT = 0xFFFD, DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307, MAX_DECOMPOSITION = 4 };

static bool is_within(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

static bool is_space(int32_t code) {
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           is_within(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

static bool is_unprintable(int32_t code) {
    return code == REPLACEMENT || (code != '\t' && code != '\n' && code != '\r' &&
                                   is_within(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO));
}

// ASCII's symbols count too.
static bool is_punctuation(int32_t code) {
    return is_within(code, UTF8PROC_CATEGORY_PC,
                     code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

static bool is_ideograph(int32_t code) {
    static const int32_t RANGES[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                        {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                        {0x2F800, 0x2FA1F}};
    for (size_t i = 0; i < COUNT_OF(RANGES) && code >= RANGES[i][0]; i++)
        if (code <= RANGES[i][1])
            return true;
    return false;
}

static size_t read_character(const char *text, size_t length, int32_t *code) {
    size_t size = utf8_decode(text, length, code);
    *code = *code < 0 ? REPLACEMENT : *code;
    return size;
}

// ---- Normalizing ----

static void append_character(normalize_scratch *out, int32_t code, char mark) {
    char bytes[4];
    size_t size = utf8_encode(code, bytes);
    buffer_append(&out->text, bytes, size);
    buffer_append(&out->marks, (char[]){mark, mark, mark, mark}, size);
}

static void append_folded(const normalizer *rules, normalize_scratch *out, int32_t code,
                          char mark) {
    int32_t parts[MAX_DECOMPOSITION] = {code};
    utf8proc_ssize_t count = 1;
    if (rules->strips_accents && code >= 0x80)
        count = utf8proc_decompose_char(code, parts, MAX_DECOMPOSITION, UTF8PROC_DECOMPOSE, NULL);
    for (utf8proc_ssize_t i = 0; i < MIN(count, MAX_DECOMPOSITION); i++) {
        if (rules->strips_accents && utf8proc_category(parts[i]) == UTF8PROC_CATEGORY_MN)
            continue;
        append_character(out, rules->lowercases ? utf8proc_tolower(parts[i]) : parts[i], mark);
        if (rules->lowercases && parts[i] == DOTTED_CAPITAL_I) // the one that becomes two
            append_character(out, DOT_ABOVE, mark);
    }
}

void wordpiece_normalize(const normalizer *rules, marked_text in, normalize_scratch *out) {
    for (size_t at = 0; at < in.length;) {
        char mark = in.marks[at];
        int32_t code;
        at += read_character(in.text + at, in.length - at, &code);
        if (rules->cleans && is_unprintable(code))
            continue;
        bool stands_alone = rules->parts_ideographs && is_ideograph(code);
        if (stands_alone)
            append_character(out, ' ', mark);
        append_folded(rules, out, rules->cleans && is_space(code) ? ' ' : code, mark);
        if (stands_alone)
            append_character(out, ' ', mark);
    }
}

// ---- Encoding ----

// The longest piece at the start of the text, which must keep more than `least` bytes; or -1.
static int32_t longest_piece(const token_table *table, text_view text, size_t least, size_t *size) {
    for (*size = MIN(text.length, table->longest); *size > least; --*size) {
        int32_t token = token_table_find(table, text.data, *size);
        if (token >= 0)
            return token;
    }
    return -1;
}

static bool append_unknown(const merger *state, token_list *out) {
    return state->rules->unknown < 0 || token_list_append(out, state->rules->unknown);
}

static bool encode_word(merger *state, text_view letters, token_list *out) {
    buffer *word = &state->word;
    buffer_truncate(word, 0);
    buffer_append_char(word, ' ');
    buffer_append(word, letters.data, letters.length);
    size_t first = out->count;
    for (size_t at = 0, size; !word->failed && at < word->length; at += size) {
        text_view rest = {word->data + at, word->length - at};
        int32_t token = longest_piece(state->table, rest, at == 0, &size);
        if (token < 0) {
            out->count = first;
            return append_unknown(state, out);
        }
        if (!token_list_append(out, token))
            return false;
    }
    return !word->failed;
}

// A word is one punctuation mark, or a run of characters that are neither those nor spaces.
// Returns the bytes that it takes, or those of a space, which has no characters.
static size_t measure_word(text_view text, size_t *characters) {
    size_t end = 0;
    for (*characters = 0; end < text.length; ++*characters) {
        int32_t code;
        size_t size = read_character(text.data + end, text.length - end, &code);
        if (is_space(code) || is_punctuation(code)) {
            if (end > 0)
                return end;
            *characters = !is_space(code);
            return size;
        }
        end += size;
    }
    return end;
}

bool wordpiece_encode(merger *state, size_t longest_word, text_view text, token_list *out) {
    for (size_t at = 0, size, characters; at < text.length; at += size) {
        size = measure_word((text_view){text.data + at, text.length - at}, &characters);
        if (characters > 0 && !(characters > longest_word
                                    ? append_unknown(state, out)
                                    : encode_word(state, (text_view){text.data + at, size}, out)))
            return false;
    }
    return true;
}
