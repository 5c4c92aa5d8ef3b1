// Text to tokens: cut out added tokens, normalize, cut again, split into words, and merge.
#include <stdlib.h>

#include "text/tokenizer/parts.h"

enum { MAX_TEXT_BYTES = 1 << 28 }; // so that a word's offsets fit 32 bits after normalization
enum { MIN_PIECE_BYTES = 1024 };   // about the most that is merged again when a text grows

typedef struct encoder {
    const tokenizer *vocabulary;
    const memo_owner *owner; // NULL to leave the memo alone
    token_list *out;
    brisk_error *error;
    normalize_scratch normalized;
    buffer spaced;
    split_run words;
    merger merging;
} encoder;

// Encodes text that lies between added tokens. is_first: nothing comes before it.
typedef bool gap_encoder(encoder *state, marked_text gap, bool is_first);

static bool encode_word(void *context, const char *word, size_t length) {
    encoder *state = context;
    return merger_encode(&state->merging, word, length, state->out) ||
           error_no_memory(state->error);
}

static bool encode_piece(encoder *state, text_view piece) {
    token_memo *memo = state->vocabulary->memo;
    token_list *out = state->out;
    if (token_memo_recall(memo, state->owner, piece, out))
        return true;
    size_t first = out->count;
    if (!split_text(&state->words, piece.data, piece.length))
        return false;
    if (out->count > first)
        token_memo_keep(memo, state->owner, piece, out->ids + first, out->count - first);
    return true;
}

// From here on the tokens depend on the bytes alone. Pieces are measured from the start, so a text
// that grows keeps all but its last.
static bool encode_plain(encoder *state, const char *text, size_t length) {
    size_t longest_word = state->vocabulary->longest_word;
    if (longest_word > 0)
        return wordpiece_encode(&state->merging, longest_word, (text_view){text, length},
                                state->out) ||
               error_no_memory(state->error);
    if (!state->owner)
        return split_text(&state->words, text, length);
    for (size_t at = 0, end; at < length; at = end) {
        end = seam_set_find(&state->vocabulary->seams, (text_view){text, length},
                            at + MIN_PIECE_BYTES);
        if (!encode_piece(state, (text_view){text + at, end - at}))
            return false;
    }
    return true;
}

static bool encode_words(encoder *state, marked_text gap, bool is_first) {
    leading_space space = state->vocabulary->space;
    if (gap.text[0] == ' ' || space == SPACE_NEVER || (space == SPACE_FIRST && !is_first))
        return encode_plain(state, gap.text, gap.length);
    buffer_truncate(&state->spaced, 0);
    buffer_append_char(&state->spaced, ' ');
    buffer_append(&state->spaced, gap.text, gap.length);
    if (state->spaced.failed)
        return error_no_memory(state->error);
    return encode_plain(state, state->spaced.data, state->spaced.length);
}

static bool encode_around(encoder *state, const added_set *added, marked_text in, bool is_first,
                          gap_encoder *encode_gap) {
    for (size_t at = 0; at < in.length;) {
        added_match match = {in.length, in.length, -1};
        bool found = added_set_find(added, in, at, &match);
        if (match.start > at &&
            !encode_gap(state, marked_text_slice(in, at, match.start), is_first && at == 0))
            return false;
        if (found && !token_list_append(state->out, match.token))
            return error_no_memory(state->error);
        at = match.end;
    }
    return true;
}

static bool encode_normalized(encoder *state, marked_text gap, bool is_first) {
    const tokenizer *vocabulary = state->vocabulary;
    if (!normalize(&vocabulary->normalization, gap, &state->normalized, &gap))
        return error_no_memory(state->error);
    return encode_around(state, &vocabulary->normalized_added, gap, is_first, encode_words);
}

// An image parts the text as an added token does.
static bool encode_around_images(encoder *state, marked_text in) {
    for (size_t at = 0; at < in.length;) {
        const char *image = memchr(in.marks + at, PROMPT_IMAGE, in.length - at);
        size_t end = image ? (size_t)(image - in.marks) : in.length;
        if (!encode_around(state, &state->vocabulary->added, marked_text_slice(in, at, end),
                           at == 0, encode_normalized))
            return false;
        for (at = end; at < in.length && in.marks[at] == PROMPT_IMAGE; at++)
            if (!token_list_append(state->out, TOKEN_IMAGE))
                return error_no_memory(state->error);
    }
    return true;
}

static bool encode_marked(const tokenizer *vocabulary, marked_text in, const token_reuse *reuse,
                          token_list *out, brisk_error *error) {
    memo_owner owner;
    if (reuse && !memo_owner_init(&owner, reuse->salt))
        return error_no_memory(error);
    encoder state = {
        .vocabulary = vocabulary,
        .owner = reuse ? &owner : NULL,
        .out = out,
        .error = error,
        .words = {.chain = &vocabulary->words,
                  .take_word = encode_word,
                  .context = &state,
                  .error = error},
        .merging = {.table = &vocabulary->table,
                    .rules = &vocabulary->rules,
                    .window = MERGE_USUAL_WINDOW},
    };
    bool ok = encode_around_images(&state, in);
    normalize_scratch_free(&state.normalized);
    buffer_free(&state.spaced);
    split_run_free(&state.words);
    merger_free(&state.merging);
    return ok;
}

// The one place that adds BOS: before the tokens from `first` on, unless they start with it.
static bool ensure_bos(int32_t bos, token_list *out, size_t first, brisk_error *error) {
    if (out->count > first && out->ids[first] == bos)
        return true;
    if (!token_list_append(out, bos))
        return error_no_memory(error);
    memmove(out->ids + first + 1, out->ids + first, (out->count - first - 1) * sizeof *out->ids);
    out->ids[first] = bos;
    return true;
}

static bool encode_spans(const tokenizer *vocabulary, text_view text, const prompt_span *spans,
                         size_t span_count, bool wants_bos, const token_reuse *reuse,
                         token_list *out, brisk_error *error) {
    if (text.length > MAX_TEXT_BYTES)
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "the text is over %d MiB long; tokenize it in parts",
                         MAX_TEXT_BYTES >> 20);
    char *marks = calloc(text.length + 1, 1);
    if (!marks)
        return error_no_memory(error);
    for (size_t i = 0; i < span_count; i++)
        memset(marks + spans[i].start, (int)spans[i].mark, spans[i].length);
    size_t first = out->count;
    bool ok =
        encode_marked(vocabulary, (marked_text){text.data, marks, text.length}, reuse, out, error);
    free(marks);
    if (ok && wants_bos && vocabulary->adds_bos)
        ok = ensure_bos(vocabulary->bos, out, first, error);
    if (ok && wants_bos && vocabulary->adds_closer)
        ok = token_list_append(out, vocabulary->closer) || error_no_memory(error);
    if (!ok)
        out->count = first;
    return ok;
}

bool tokenizer_encode(const tokenizer *vocabulary, const char *text, size_t length, unsigned flags,
                      token_list *out, brisk_error *error) {
    return tokenizer_encode_reusing(vocabulary, text, length, flags, NULL, out, error);
}

bool tokenizer_encode_reusing(const tokenizer *vocabulary, const char *text, size_t length,
                              unsigned flags, const token_reuse *reuse, token_list *out,
                              brisk_error *error) {
    prompt_span whole = {0, length,
                         flags & BRISK_TOKENIZE_PARSE_CONTROL ? PROMPT_TEMPLATE : PROMPT_CONTENT};
    return encode_spans(vocabulary, (text_view){text, length}, &whole, 1,
                        flags & BRISK_TOKENIZE_ADD_BOS, reuse, out, error);
}

bool tokenizer_encode_prompt(const tokenizer *vocabulary, const prompt *rendered,
                             const token_reuse *reuse, token_list *out, brisk_error *error) {
    if (rendered->text.failed)
        return error_no_memory(error);
    // A folder's template is written for transformers, which adds nothing to it. A GGUF file's
    // may leave BOS out, because the programs that it is made for add one.
    bool wants_bos = !vocabulary->pipeline || rendered->is_for_processor;
    return encode_spans(vocabulary, (text_view){rendered->text.data, rendered->text.length},
                        rendered->spans, rendered->span_count, wants_bos, reuse, out, error);
}
