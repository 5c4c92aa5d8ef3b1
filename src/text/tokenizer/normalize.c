// Unicode composition and SentencePiece's treatment of spaces.
#include "text/tokenizer/normalize.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/utf8.h"
#include "text/prompt.h"
#include "text/tokenizer/wordpiece.h"

enum {
    FIRST_COMBINING = 0x300, // no character below it changes, or joins the one before it
    MAX_DECOMPOSITION = 4,
    CODE_BITS = 21,
};

static const utf8proc_option_t FORM_C = UTF8PROC_STABLE | UTF8PROC_COMPOSE;

static void append_marked(normalize_scratch *out, marked_text part) {
    buffer_append(&out->text, part.text, part.length);
    buffer_append(&out->marks, part.marks, part.length);
}

static void append_folded(const normalizer *rules, normalize_scratch *out, marked_text part) {
    const char *found;
    while (rules->folds_space_mark &&
           (found = memmem(part.text, part.length, SPACE_MARK, strlen(SPACE_MARK)))) {
        size_t at = (size_t)(found - part.text);
        append_marked(out, marked_text_slice(part, 0, at));
        append_marked(out, (marked_text){" ", part.marks + at, 1});
        part = marked_text_slice(part, at + strlen(SPACE_MARK), part.length);
    }
    append_marked(out, part);
}

static int compare_keys(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static uint64_t combining_class(int32_t code) {
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

// Sorts each run of combining marks by class. utf8proc's own sort is quadratic.
static bool order_marks(normalize_scratch *scratch, size_t count) {
    for (size_t start = 0, run; start < count; start += run + 1) {
        int32_t *codes = scratch->codes + start;
        for (run = 0; start + run < count && combining_class(codes[run]) > 0;)
            run++;
        if (run < 2)
            continue;
        if (!ARRAY_RESERVE(scratch->keys, scratch->key_capacity, run))
            return false;
        for (size_t i = 0; i < run; i++)
            scratch->keys[i] = combining_class(codes[i]) << 56 | i << CODE_BITS | codes[i];
        qsort(scratch->keys, run, sizeof *scratch->keys, compare_keys);
        for (size_t i = 0; i < run; i++)
            codes[i] = (int32_t)(scratch->keys[i] & ((1 << CODE_BITS) - 1));
    }
    return true;
}

// The composed form of valid UTF-8, held in scratch->codes.
static bool compose(normalize_scratch *scratch, marked_text in, text_view *out) {
    size_t count = 0;
    for (size_t at = 0; at < in.length;) {
        int32_t code;
        at += utf8_decode(in.text + at, in.length - at, &code);
        if (!ARRAY_RESERVE(scratch->codes, scratch->code_capacity, count + MAX_DECOMPOSITION + 1))
            return false;
        count += (size_t)utf8proc_decompose_char(code, scratch->codes + count, MAX_DECOMPOSITION,
                                                 FORM_C, NULL);
    }
    if (!order_marks(scratch, count))
        return false;
    utf8proc_ssize_t length = utf8proc_reencode(scratch->codes, (utf8proc_ssize_t)count, FORM_C);
    *out = (text_view){(const char *)scratch->codes, (size_t)length};
    return length >= 0;
}

// From the first character that composition changes, the run counts as content.
static bool append_composed(const normalizer *rules, normalize_scratch *out, marked_text run) {
    text_view composed;
    if (!compose(out, run, &composed))
        return false;
    size_t same = 0;
    while (same < MIN(run.length, composed.length) && run.text[same] == composed.data[same])
        same++;
    same = utf8_valid_length(run.text, same);
    append_folded(rules, out, marked_text_slice(run, 0, same));
    static const char content[] = {PROMPT_CONTENT, PROMPT_CONTENT, PROMPT_CONTENT, PROMPT_CONTENT};
    for (size_t at = same, size; at < composed.length; at += size) {
        int32_t code;
        size = utf8_decode(composed.data + at, composed.length - at, &code);
        append_folded(rules, out, (marked_text){composed.data + at, content, size});
    }
    return true;
}

// Finds the next run that composition could change, with the character before it.
static bool find_composable(marked_text in, size_t *start, size_t *end) {
    bool found = false;
    *start = 0;
    for (*end = 0; *end < in.length;) {
        int32_t code = (uint8_t)in.text[*end];
        size_t size = code < 0x80 ? 1 : utf8_decode(in.text + *end, in.length - *end, &code);
        if (code >= FIRST_COMBINING)
            found = true;
        else if (found)
            break;
        else
            *start = code < 0 ? *end + size : *end;
        *end += size;
    }
    return found;
}

static bool append_normalized(const normalizer *rules, marked_text in, normalize_scratch *scratch) {
    if (rules->prepends_space)
        append_marked(scratch, (marked_text){" ", in.marks, 1});
    for (size_t start, end; rules->composes && find_composable(in, &start, &end);) {
        append_folded(rules, scratch, marked_text_slice(in, 0, start));
        if (!append_composed(rules, scratch, marked_text_slice(in, start, end)))
            return false;
        in = marked_text_slice(in, end, in.length);
    }
    append_folded(rules, scratch, in);
    return true;
}

bool normalize(const normalizer *rules, marked_text in, normalize_scratch *scratch,
               marked_text *out) {
    *out = in;
    bool is_berts =
        rules->cleans || rules->parts_ideographs || rules->strips_accents || rules->lowercases;
    if (in.length == 0 ||
        !(is_berts || rules->composes || rules->prepends_space || rules->folds_space_mark))
        return true;
    buffer_truncate(&scratch->text, 0);
    buffer_truncate(&scratch->marks, 0);
    if (is_berts)
        wordpiece_normalize(rules, in, scratch);
    else if (!append_normalized(rules, in, scratch))
        return false;
    *out = (marked_text){scratch->text.data, scratch->marks.data, scratch->text.length};
    return !scratch->text.failed && !scratch->marks.failed;
}

void normalize_scratch_free(normalize_scratch *scratch) {
    buffer_free(&scratch->text);
    buffer_free(&scratch->marks);
    free(scratch->codes);
    free(scratch->keys);
}
