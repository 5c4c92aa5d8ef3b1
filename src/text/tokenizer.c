// Opening a tokenizer, and what it knows about each token.
#include <stdlib.h>

#include "text/tokenizer/parts.h"

enum { MEMO_BYTES = 32 << 20 }; // about three million tokens of prose

// A token that is looked for in normalized text is normalized itself.
static bool insert_added(tokenizer *out, token_entry entry, int32_t token,
                         normalize_scratch *scratch) {
    if (!(entry.flags & TOKEN_NORMALIZED))
        return added_set_insert(&out->added, entry.spelling, token, entry.flags);
    // The marks are not used, so any bytes will do.
    marked_text pattern = {entry.spelling.data, entry.spelling.data, entry.spelling.length};
    return normalize(&out->normalization, pattern, scratch, &pattern) &&
           added_set_insert(&out->normalized_added, (text_view){pattern.text, pattern.length},
                            token, entry.flags);
}

bool tokenizer_assemble(tokenizer *out, token_draft *draft, brisk_error *error) {
    token_draft_assign_roles(draft, out->bos);
    out->adds_bos &= out->bos >= 0;
    out->normalization.folds_space_mark = draft->alphabet == ALPHABET_TEXT && !out->longest_word;
    if (out->longest_word)
        tokenizer_use_closer(out);
    normalize_scratch scratch = {0};
    bool ok = true;
    for (int32_t token = 0; ok && token < draft->count; token++)
        if (draft->entries[token].flags & TOKEN_ADDED)
            ok = insert_added(out, draft->entries[token], token, &scratch);
    normalize_scratch_free(&scratch);
    if (!ok)
        return error_no_memory(error);
    added_set_sort(&out->added);
    added_set_sort(&out->normalized_added);
    return token_table_build(&out->table, draft->alphabet, draft->entries, draft->count, error);
}

static bool prepare_memo(tokenizer *out, brisk_error *error) {
    seam_set_init(&out->seams, &out->words, &out->rules, &out->table);
    out->memo = token_memo_new(MEMO_BYTES);
    return out->memo || error_no_memory(error);
}

tokenizer *tokenizer_open(const store *files, brisk_error *error) {
    tokenizer *vocabulary = calloc(1, sizeof *vocabulary);
    if (!vocabulary) {
        error_no_memory(error);
        return NULL;
    }
    vocabulary->bos = vocabulary->eos = vocabulary->closer = vocabulary->rules.unknown = -1;
    bool read = store_format_of(files) == STORE_GGUF
                    ? tokenizer_read_gguf(vocabulary, files, error)
                    : tokenizer_read_folder(vocabulary, files, error);
    if (read && prepare_memo(vocabulary, error))
        return vocabulary;
    tokenizer_close(vocabulary);
    return NULL;
}

void tokenizer_close(tokenizer *vocabulary) {
    if (!vocabulary)
        return;
    added_set_free(&vocabulary->added);
    added_set_free(&vocabulary->normalized_added);
    token_memo_free(vocabulary->memo);
    splitter_free(&vocabulary->words);
    token_table_free(&vocabulary->table);
    free(vocabulary->pipeline);
    free(vocabulary);
}

uint64_t tokenizer_recalled_tokens(const tokenizer *vocabulary) {
    return token_memo_recalled_tokens(vocabulary->memo);
}

static bool has_token(const tokenizer *vocabulary, int32_t token) {
    return token >= 0 && token < vocabulary->table.count;
}

int32_t tokenizer_size(const tokenizer *vocabulary) {
    return vocabulary->table.count;
}

text_view tokenizer_bytes(const tokenizer *vocabulary, int32_t token) {
    return has_token(vocabulary, token) ? token_table_bytes(&vocabulary->table, token)
                                        : (text_view){"", 0};
}

bool tokenizer_is_control(const tokenizer *vocabulary, int32_t token) {
    return has_token(vocabulary, token) && vocabulary->table.flags[token] & TOKEN_CONTROL;
}

bool tokenizer_is_end(const tokenizer *vocabulary, int32_t token) {
    return has_token(vocabulary, token) && vocabulary->table.flags[token] & TOKEN_END;
}

bool tokenizer_adds_space(const tokenizer *vocabulary) {
    return vocabulary->normalization.prepends_space || vocabulary->space != SPACE_NEVER;
}

int32_t tokenizer_bos(const tokenizer *vocabulary) {
    return vocabulary->bos;
}

bool tokenizer_adds_bos(const tokenizer *vocabulary) {
    return vocabulary->adds_bos;
}

int32_t tokenizer_closer(const tokenizer *vocabulary) {
    return vocabulary->closer;
}

void tokenizer_use_closer(tokenizer *vocabulary) {
    vocabulary->adds_closer = vocabulary->closer >= 0;
}

int32_t tokenizer_eos(const tokenizer *vocabulary) {
    return vocabulary->eos;
}
