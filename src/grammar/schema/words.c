// Words that begin alike share their beginning, so a matcher follows only a few at once however
// many there are.
#include "grammar/schema/words.h"

#include <stdlib.h>

enum { FEW_WORDS = 4, MAX_GROUP_DEPTH = 32 };

static int compare_words(const void *a, const void *b) {
    const word *left = a, *right = b;
    int order = memcmp(left->bytes, right->bytes, MIN(left->length, right->length));
    return order ? order : (left->length > right->length) - (left->length < right->length);
}

// Where they part, between two characters. They agree before `from`.
static size_t shared_length(word a, word b, size_t from) {
    size_t at = from;
    while (at < a.length && at < b.length && a.bytes[at] == b.bytes[at])
        at++;
    while (at > from && at < a.length && (a.bytes[at] & 0xC0) == 0x80)
        at--;
    return at;
}

// The words are in order, and what they have before `from` is written.
static void write_endings(const word *words, size_t count, size_t from, int depth, buffer *out) {
    size_t shared = shared_length(words[0], words[count - 1], from);
    gbnf_write_literal(words[0].bytes + from, shared - from, out);
    if (count == 1)
        return;
    bool splits = count > FEW_WORDS && depth < MAX_GROUP_DEPTH;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (splits && end < count && shared_length(words[first], words[end], shared) > shared)
            end++;
        buffer_append_char(out, first ? '|' : '(');
        write_endings(words + first, end - first, shared, depth + 1, out);
    }
    buffer_append_char(out, ')');
}

const char *spell_words(compiler *c, word_list words) {
    qsort(words.items, words.count, sizeof *words.items, compare_words);
    size_t kept = 1;
    for (size_t i = 1; i < words.count; i++)
        if (compare_words(&words.items[i], &words.items[kept - 1]) != 0)
            words.items[kept++] = words.items[i];
    buffer *out = compiler_buffer(c);
    write_endings(words.items, kept, 0, 0, out);
    return compiler_text(c, out);
}
