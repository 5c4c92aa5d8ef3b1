// Writes a tokenizer as GGUF metadata: the standard keys for every reader, and PIPELINE_KEY for
// what they cannot say.
#include <stdlib.h>

#include "base/log.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/presets.h"

#define UNMERGED_SCORE (-1e9f)

// Strings that lie end to end in text. Their pointers are set once it has stopped growing.
typedef struct string_list {
    buffer text;
    text_view *items;
    size_t count;
    size_t capacity;
    size_t open_at; // where the string being written starts
} string_list;

typedef struct merge_record {
    uint32_t priority;
    int32_t token;
    uint32_t left_length;
} merge_record;

static void string_list_end_item(string_list *list) {
    if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1))
        list->items[list->count++].length = list->text.length - list->open_at;
    else
        list->text.failed = true;
    list->open_at = list->text.length;
}

// Also frees the list.
static bool string_list_write(string_list *list, gguf_writer *writer, const char *key) {
    bool ok = buffer_reserve(&list->text, 0);
    for (size_t i = 0, at = 0; ok && i < list->count; at += list->items[i++].length)
        list->items[i].data = list->text.data + at;
    if (ok)
        gguf_writer_set_array(writer, key, META_STRING, list->items, list->count);
    buffer_free(&list->text);
    free(list->items);
    return ok;
}

static gguf_token_type type_of(const tokenizer *vocabulary, int32_t token) {
    uint16_t flags = token < vocabulary->table.count ? vocabulary->table.flags[token] : 0;
    if (flags & TOKEN_CONTROL)
        return token == vocabulary->rules.unknown ? GGUF_TOKEN_UNKNOWN : GGUF_TOKEN_CONTROL;
    if (flags & TOKEN_BYTE)
        return GGUF_TOKEN_BYTE;
    if (flags & TOKEN_ADDED)
        return GGUF_TOKEN_USER_DEFINED;
    return tokenizer_bytes(vocabulary, token).length > 0 ? GGUF_TOKEN_NORMAL : GGUF_TOKEN_UNUSED;
}

static bool write_tokens(const tokenizer *vocabulary, gguf_writer *writer, int32_t count) {
    int32_t *types = malloc((size_t)count * sizeof *types);
    if (!types)
        return false;
    string_list tokens = {0};
    for (int32_t token = 0; token < count; token++) {
        text_view bytes = tokenizer_bytes(vocabulary, token);
        types[token] = type_of(vocabulary, token);
        if (types[token] == GGUF_TOKEN_UNUSED)
            buffer_printf(&tokens.text, "[PAD%d]", token);
        else if (types[token] == GGUF_TOKEN_BYTE)
            buffer_printf(&tokens.text, "<0x%02X>", (uint8_t)bytes.data[0]);
        else if (vocabulary->table.flags[token] & TOKEN_MERGED)
            token_table_spell(&vocabulary->table, bytes.data, bytes.length, &tokens.text);
        else
            buffer_append(&tokens.text, bytes.data, bytes.length);
        string_list_end_item(&tokens);
    }
    gguf_writer_set_array(writer, KEY("token_type"), META_I32, types, (size_t)count);
    free(types);
    return string_list_write(&tokens, writer, KEY("tokens"));
}

static int compare_merges(const void *a, const void *b) {
    const merge_record *left = a, *right = b;
    return (left->priority < right->priority) - (left->priority > right->priority);
}

// In order of rank. The caller frees the result, which is NULL without memory.
static merge_record *list_merges(const token_table *table, size_t *count) {
    merge_record *merges = malloc((table->bytes.length + 1) * sizeof *merges);
    if (!merges)
        return NULL;
    *count = 0;
    for (int32_t token = 0; token < table->count; token++) {
        uint32_t start = table->starts[token];
        for (uint32_t at = start; at < table->starts[token + 1]; at++)
            if (table->priorities[at] > 0)
                merges[(*count)++] = (merge_record){table->priorities[at], token, at - start};
    }
    qsort(merges, *count, sizeof *merges, compare_merges);
    return merges;
}

static bool write_merges(const token_table *table, const merge_record *merges, size_t merge_count,
                         gguf_writer *writer) {
    string_list pairs = {0};
    for (size_t rank = 0; rank < merge_count; rank++) {
        text_view bytes = token_table_bytes(table, merges[rank].token);
        size_t left = merges[rank].left_length;
        token_table_spell(table, bytes.data, left, &pairs.text);
        buffer_append_char(&pairs.text, ' ');
        token_table_spell(table, bytes.data + left, bytes.length - left, &pairs.text);
        string_list_end_item(&pairs);
    }
    return string_list_write(&pairs, writer, KEY("merges"));
}

// A token scores by the first merge that makes it.
static bool write_scores(const merge_record *merges, size_t merge_count, int32_t count,
                         gguf_writer *writer) {
    float *scores = malloc((size_t)count * sizeof *scores);
    if (!scores)
        return false;
    for (int32_t token = 0; token < count; token++)
        scores[token] = UNMERGED_SCORE;
    for (size_t rank = merge_count; rank-- > 0;)
        scores[merges[rank].token] = -(float)rank;
    gguf_writer_set_array(writer, KEY("scores"), META_F32, scores, (size_t)count);
    free(scores);
    return true;
}

static const char *preset_name(const tokenizer *vocabulary) {
    if (vocabulary->table.alphabet == ALPHABET_TEXT)
        return "default";
    const split_preset *preset =
        split_preset_matching(&vocabulary->words, vocabulary->rules.keeps_whole_words,
                              vocabulary->normalization.composes);
    if (preset)
        return preset->names[0];
    // Other programs refuse this name, which is better than their splitting words wrongly.
    log_warning("GGUF has no name for this model's pre-tokenizer; only brisk will load the file");
    return "brisk";
}

static void write_id(gguf_writer *writer, const char *key, int32_t token) {
    if (token >= 0)
        gguf_writer_set_u32(writer, key, (uint32_t)token);
}

// Readers know most end tokens by their spelling, and there are keys for two more.
static void write_other_ends(const tokenizer *vocabulary, gguf_writer *writer) {
    static const char *const keys[] = {KEY("eot_token_id"), KEY("eom_token_id")};
    size_t used = 0;
    for (int32_t token = 0; token < vocabulary->table.count; token++) {
        if (!tokenizer_is_end(vocabulary, token) || token == vocabulary->eos ||
            spelling_ends_generation(tokenizer_bytes(vocabulary, token)))
            continue;
        if (used < COUNT_OF(keys))
            write_id(writer, keys[used++], token);
        else
            log_warning("GGUF has no key left to say that token %d ends a reply", token);
    }
}

static void write_options(const tokenizer *vocabulary, gguf_writer *writer) {
    bool is_text = vocabulary->table.alphabet == ALPHABET_TEXT;
    gguf_writer_set_string(writer, KEY("model"), is_text ? "llama" : "gpt2");
    gguf_writer_set_string(writer, KEY("pre"), preset_name(vocabulary));
    gguf_writer_set_bool(writer, KEY("add_bos_token"), vocabulary->adds_bos);
    gguf_writer_set_bool(writer, KEY("add_eos_token"), false);
    gguf_writer_set_bool(writer, KEY("add_space_prefix"), tokenizer_adds_space(vocabulary));
    write_id(writer, KEY("bos_token_id"), vocabulary->bos);
    write_id(writer, KEY("eos_token_id"), vocabulary->eos);
    write_id(writer, KEY("unknown_token_id"), vocabulary->rules.unknown);
    write_other_ends(vocabulary, writer);
    gguf_writer_set_string(writer, PIPELINE_KEY, vocabulary->pipeline);
}

bool tokenizer_write_gguf(const tokenizer *vocabulary, gguf_writer *writer, int32_t padded_size,
                          brisk_error *error) {
    const token_table *table = &vocabulary->table;
    if (!vocabulary->pipeline)
        return error_set(error, BRISK_INVALID_ARGUMENT,
                         "the tokenizer is already GGUF metadata; copy its keys instead");
    if (vocabulary->longest_word)
        return error_set(error, BRISK_BAD_MODEL, "brisk does not write WordPiece tokenizers");
    if (padded_size < table->count)
        return error_set(error, BRISK_BAD_MODEL,
                         "the tokenizer has %d tokens but the model has %d; check that "
                         "tokenizer.json belongs to this model",
                         table->count, padded_size);
    write_options(vocabulary, writer);
    size_t merge_count = 0;
    merge_record *merges = list_merges(table, &merge_count);
    bool ok = merges && write_tokens(vocabulary, writer, padded_size) &&
              write_merges(table, merges, merge_count, writer) &&
              (table->alphabet == ALPHABET_BYTES ||
               write_scores(merges, merge_count, padded_size, writer));
    free(merges);
    return ok || error_no_memory(error);
}
