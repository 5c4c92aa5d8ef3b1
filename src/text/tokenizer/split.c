// Runs pre-tokenizer patterns with PCRE2.
#include "text/tokenizer/split.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/utf8.h"

// Unicode's White_Space. PCRE2's \s also takes U+180E.
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

// Real patterns pass over a word a few times; one that needs more than this has run away.
enum { BASE_STEPS = 1 << 20, STEPS_PER_BYTE = 64, MAX_HEAP_KIB = 256 << 10 };

static void translate_pattern(const char *pattern, buffer *out) {
    bool in_class = false;
    for (const char *at = pattern; *at; at++) {
        if (*at != '\\' || !at[1]) {
            in_class = *at == '[' || (in_class && *at != ']');
            buffer_append_char(out, *at);
        } else if (*++at == 's') {
            buffer_append_text(out, in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
        } else if (*at == 'S' && !in_class) {
            buffer_append_text(out, "[^" WHITE_SPACE "]");
        } else {
            buffer_append(out, at - 1, 2);
        }
    }
}

static bool pattern_error(brisk_error *error, const char *action, int code) {
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return error_no_memory(error);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return error_set(error, BRISK_BAD_MODEL,
                     "the tokenizer's Split pattern %s (%s); use another copy of the model", action,
                     (const char *)reason);
}

bool splitter_add(splitter *chain, const char *pattern, bool drops_unmatched, brisk_error *error) {
    if (chain->count == SPLIT_MAX_STAGES)
        return error_set(error, BRISK_BAD_MODEL,
                         "a pre-tokenizer of over %d steps is not supported; use another model",
                         SPLIT_MAX_STAGES);
    split_stage *stage = &chain->stages[chain->count++];
    *stage = (split_stage){.pattern = strdup(pattern), .drops_unmatched = drops_unmatched};
    buffer source = {0};
    buffer_append_text(&source, "(*LF)");
    translate_pattern(pattern, &source);
    int code = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    if (stage->pattern && !source.failed)
        stage->code =
            pcre2_compile((PCRE2_SPTR)source.data, source.length,
                          PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &code,
                          &offset, NULL);
    buffer_free(&source);
    if (!stage->code)
        return pattern_error(error, "does not compile", code);
    pcre2_jit_compile(stage->code, PCRE2_JIT_COMPLETE); // where this fails, PCRE2 interprets
    return true;
}

void splitter_free(splitter *chain) {
    for (size_t i = 0; i < chain->count; i++) {
        free(chain->stages[i].pattern);
        pcre2_code_free(chain->stages[i].code);
    }
}

// Sets [*start, *end) to the next match, or to the end of the text if there is none.
static bool find_match(split_run *run, const split_stage *stage, const char *text, size_t length,
                       size_t from, size_t *start, size_t *end) {
    uint32_t options = PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY;
    PCRE2_SPTR subject = (PCRE2_SPTR)text;
    int result = pcre2_match(stage->code, subject, length, from, options, run->match, run->limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) // the interpreter backtracks on the heap
        result = pcre2_match(stage->code, subject, length, from, options | PCRE2_NO_JIT, run->match,
                             run->limits);
    *start = *end = length;
    if (result < 0)
        return result == PCRE2_ERROR_NOMATCH || pattern_error(run->error, "failed", result);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(run->match);
    if (bounds[0] >= from && bounds[1] > bounds[0]) {
        *start = bounds[0];
        *end = bounds[1];
    }
    return true;
}

static bool split_piece(split_run *run, size_t depth, const char *text, size_t length) {
    if (length == 0)
        return true;
    if (depth == run->chain->count)
        return run->take_word(run->context, text, length);
    const split_stage *stage = &run->chain->stages[depth];
    for (size_t at = 0, start, end; at < length; at = end) {
        if (!find_match(run, stage, text, length, at, &start, &end) ||
            (!stage->drops_unmatched && !split_piece(run, depth + 1, text + at, start - at)) ||
            !split_piece(run, depth + 1, text + start, end - start))
            return false;
    }
    return true;
}

static bool prepare_run(split_run *run, size_t length) {
    if (!run->match) {
        run->match = pcre2_match_data_create(1, NULL);
        run->limits = pcre2_match_context_create(NULL);
    }
    if (!run->match || !run->limits)
        return error_no_memory(run->error);
    uint64_t steps = BASE_STEPS + (uint64_t)length * STEPS_PER_BYTE;
    pcre2_set_match_limit(run->limits, (uint32_t)MIN(steps, UINT32_MAX));
    pcre2_set_heap_limit(run->limits, MAX_HEAP_KIB);
    return true;
}

bool split_text(split_run *run, const char *text, size_t length) {
    if (run->chain->count == 0)
        return split_piece(run, 0, text, length);
    if (!prepare_run(run, length))
        return false;
    for (size_t at = 0; at < length;) {
        size_t valid = utf8_valid_length(text + at, length - at);
        if (!split_piece(run, 0, text + at, valid))
            return false;
        at += valid;
        if (at == length)
            break;
        int32_t code;
        size_t invalid = utf8_decode(text + at, length - at, &code);
        if (!run->take_word(run->context, text + at, invalid))
            return false;
        at += invalid;
    }
    return true;
}

void split_run_free(split_run *run) {
    pcre2_match_data_free(run->match);
    pcre2_match_context_free(run->limits);
}
