// The patterns are kept sorted, so that each byte of text narrows them to a range.
#include "text/tokenizer/added.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/utf8.h"
#include "text/prompt.h"

typedef struct added_token {
    char *pattern;
    size_t length;
    int32_t token;
    uint16_t flags;
} added_token;

bool added_set_insert(added_set *set, text_view pattern, int32_t token, uint16_t flags) {
    if (pattern.length == 0)
        return true;
    if (!ARRAY_RESERVE(set->tokens, set->capacity, set->count + 1))
        return false;
    char *copy = malloc(pattern.length);
    if (!copy)
        return false;
    memcpy(copy, pattern.data, pattern.length);
    set->tokens[set->count++] = (added_token){copy, pattern.length, token, flags};
    set->first_bytes[(uint8_t)copy[0]] = true;
    return true;
}

static int compare_tokens(const void *a, const void *b) {
    const added_token *left = a, *right = b;
    int order = memcmp(left->pattern, right->pattern, MIN(left->length, right->length));
    if (order != 0)
        return order;
    if (left->length != right->length)
        return left->length < right->length ? -1 : 1;
    return left->token - right->token;
}

void added_set_sort(added_set *set) {
    if (set->count > 0)
        qsort(set->tokens, set->count, sizeof *set->tokens, compare_tokens);
}

void added_set_free(added_set *set) {
    for (size_t i = 0; i < set->count; i++)
        free(set->tokens[i].pattern);
    free(set->tokens);
}

// These read the character on one side of a position and return its size. With no valid
// character there, *code is negative.
static size_t code_after(marked_text in, size_t at, int32_t *code) {
    *code = UTF8_INVALID;
    return at < in.length ? utf8_decode(in.text + at, in.length - at, code) : 0;
}

static size_t code_before(marked_text in, size_t at, int32_t *code) {
    for (size_t size = 1; size <= MIN(at, 4); size++)
        if (utf8_decode(in.text + at - size, size, code) == size && *code >= 0)
            return size;
    *code = UTF8_INVALID;
    return 0;
}

static bool is_white_space(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, marks, digits and connectors, as in a regular expression's \w.
static bool is_word_character(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC;
}

static bool may_match(const added_token *added, marked_text in, size_t at) {
    if (added->flags & TOKEN_WHOLE_WORD) {
        int32_t before, after;
        code_before(in, at, &before);
        code_after(in, at + added->length, &after);
        if (is_word_character(before) || is_word_character(after))
            return false;
    }
    if (!(added->flags & TOKEN_CONTROL))
        return true;
    // The space that normalization puts before a pattern is no part of the token's spelling.
    size_t skipped = added->flags & TOKEN_NORMALIZED && added->length > 1 && *added->pattern == ' ';
    return !memchr(in.marks + at + skipped, PROMPT_CONTENT, added->length - skipped);
}

// The first of the tokens in [low, high) that is longer than depth and has at least `byte` there.
static size_t lower_bound(const added_set *set, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const added_token *added = &set->tokens[middle];
        if (added->length <= depth || (uint8_t)added->pattern[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const added_token *longest_at(const added_set *set, marked_text in, size_t at) {
    const added_token *longest = NULL;
    size_t low = 0, high = set->count;
    for (size_t depth = 0; low < high && at + depth < in.length; depth++) {
        int byte = (uint8_t)in.text[at + depth];
        low = lower_bound(set, low, high, depth, byte);
        high = lower_bound(set, low, high, depth, byte + 1);
        if (low < high && set->tokens[low].length == depth + 1 &&
            may_match(&set->tokens[low], in, at))
            longest = &set->tokens[low];
    }
    return longest;
}

static void strip_white_space(marked_text in, size_t from, uint16_t flags, added_match *match) {
    int32_t code;
    while (flags & TOKEN_STRIPS_LEFT) {
        size_t size = code_before(in, match->start, &code);
        if (!is_white_space(code) || match->start - size < from)
            break;
        match->start -= size;
    }
    while (flags & TOKEN_STRIPS_RIGHT) {
        size_t size = code_after(in, match->end, &code);
        if (!is_white_space(code))
            break;
        match->end += size;
    }
}

bool added_set_find(const added_set *set, marked_text in, size_t from, added_match *out) {
    for (size_t at = from; set->count > 0 && at < in.length; at++) {
        if (!set->first_bytes[(uint8_t)in.text[at]])
            continue;
        const added_token *added = longest_at(set, in, at);
        if (!added)
            continue;
        *out = (added_match){at, at + added->length, added->token};
        strip_white_space(in, from, added->flags, out);
        return true;
    }
    return false;
}
