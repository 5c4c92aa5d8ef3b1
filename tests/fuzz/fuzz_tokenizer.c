// Loads a tokenizer, and encodes a text with it. The sections are the text, and then either a GGUF
// file or a folder's tokenizer.json, tokenizer_config.json and config.json.
#include <stdio.h>

#include "sections.h"
#include "text/chat.h"
#include "text/tokenizer/parts.h"

enum { MAX_TEXT = 256, LONG_TEXT = 1300 }; // the memo's pieces are a little over 1,024 bytes

static void write_json(const char *name, text_view json) {
    fuzz_write(name, json.length ? json.data : "{}", json.length ? json.length : 2);
}

static const char *write_model(text_view rest) {
    if (rest.length >= 4 && memcmp(rest.data, "GGUF", 4) == 0)
        return fuzz_write("vocabulary", rest.data, rest.length);
    static const char weights[] = "\x38\0\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\",\"shape\":[1],"
                                  "\"data_offsets\":[0,4]}}  \0\0\0";
    fuzz_write("model.safetensors", weights, sizeof weights);
    write_json("tokenizer.json", take_section(&rest));
    write_json("tokenizer_config.json", take_section(&rest));
    write_json("config.json", take_section(&rest));
    return fuzz_folder();
}

static void require_same(const token_list *left, const token_list *right) {
    FUZZ_REQUIRE(left->count == right->count);
    for (size_t i = 0; i < left->count; i++)
        FUZZ_REQUIRE(left->ids[i] == right->ids[i]);
}

// Whether no step changes or drops any of this text.
static bool is_lossless(const tokenizer *vocabulary, text_view text) {
    bool lossless = vocabulary->table.alphabet == ALPHABET_BYTES &&
                    !vocabulary->normalization.composes && !tokenizer_adds_space(vocabulary);
    for (size_t i = 0; i < vocabulary->words.count; i++)
        lossless &= !vocabulary->words.stages[i].drops_unmatched;
    for (int32_t token = 0; token < vocabulary->table.count; token++)
        lossless &= !(vocabulary->table.flags[token] & (TOKEN_STRIPS_LEFT | TOKEN_STRIPS_RIGHT)) &&
                    (~vocabulary->table.flags[token] & (TOKEN_ADDED | TOKEN_MERGED));
    for (size_t i = 0; i < text.length; i++)
        lossless &= vocabulary->table.byte_tokens[(uint8_t)text.data[i]] >= 0;
    return lossless;
}

static void check_content(const tokenizer *vocabulary, text_view text) {
    token_list tokens = {0};
    brisk_error error = {0};
    if (fuzz_explained(tokenizer_encode(vocabulary, text.data, text.length, 0, &tokens, &error),
                       &error)) {
        buffer decoded = {0};
        buffer_append_text(&decoded, "");
        for (size_t i = 0; i < tokens.count; i++) {
            int32_t token = tokens.ids[i];
            FUZZ_REQUIRE(token >= 0 && token < tokenizer_size(vocabulary));
            FUZZ_REQUIRE(!tokenizer_is_control(vocabulary, token) ||
                         token == vocabulary->rules.unknown);
            text_view bytes = tokenizer_bytes(vocabulary, token);
            buffer_append(&decoded, bytes.data, bytes.length);
        }
        if (is_lossless(vocabulary, text))
            FUZZ_REQUIRE(decoded.length == text.length &&
                         memcmp(decoded.data, text.data, text.length) == 0);
        buffer_free(&decoded);
    }
    free(tokens.ids);
}

// The text comes back again and again: as content, and now and then as the template's or an image.
static void check_memo(const tokenizer *vocabulary, text_view text) {
    prompt long_text = {.is_for_processor = true};
    prompt_append(&long_text, text.data, text.length, PROMPT_TEMPLATE);
    prompt_append_image(&long_text, text.length % 2);
    while (text.length > 0 && long_text.text.length < LONG_TEXT)
        prompt_append(&long_text, text.data, text.length, PROMPT_CONTENT);
    token_list plain = {0}, reused = {0};
    bool encoded = tokenizer_encode_prompt(vocabulary, &long_text, NULL, &plain, NULL);
    for (int round = 0; encoded && round < 2; round++) { // kept, and then recalled
        reused.count = 0;
        // A runaway pattern gets fewer steps for a shorter piece.
        if (tokenizer_encode_prompt(vocabulary, &long_text, &(token_reuse){"salt"}, &reused, NULL))
            require_same(&plain, &reused);
    }
    free(plain.ids);
    free(reused.ids);
    prompt_free(&long_text);
}

static token_list merge_in_windows(const tokenizer *vocabulary, text_view word, size_t window) {
    merger merging = {.table = &vocabulary->table, .rules = &vocabulary->rules, .window = window};
    token_list tokens = {0};
    FUZZ_REQUIRE(merger_encode(&merging, word.data, word.length, &tokens));
    merger_free(&merging);
    return tokens;
}

static void check_windows(const tokenizer *vocabulary, text_view word) {
    token_list whole = merge_in_windows(vocabulary, word, MAX_TEXT);
    token_list parted = merge_in_windows(vocabulary, word, 4 + word.length % 16);
    require_same(&whole, &parted);
    free(whole.ids);
    free(parted.ids);
}

static void write_again(const tokenizer *vocabulary) {
    brisk_error error = {0};
    gguf_writer *writer = gguf_writer_open(fuzz_write("converted", "", 0), &error);
    FUZZ_REQUIRE(writer);
    fuzz_explained(tokenizer_write_gguf(vocabulary, writer, tokenizer_size(vocabulary) + 1, &error),
                   &error);
    gguf_writer_close(writer);
}

static void use(const store *files, const tokenizer *vocabulary, text_view text) {
    check_content(vocabulary, text);
    check_memo(vocabulary, text);
    check_windows(vocabulary, text);
    if (text.length % 4 > 0) // the rest is slow
        return;
    write_again(vocabulary);
    brisk_error error = {0};
    chat_template *format = chat_template_open(files, vocabulary, NULL, &error);
    fuzz_explained(format, &error);
    chat_template_close(format);
}

static void ignore_line(void *unused, brisk_log_level level, const char *line) {
    (void)unused, (void)level, (void)line;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    brisk_set_log(ignore_line, NULL);
    text_view rest = {(const char *)data, size};
    text_view text = take_section(&rest);
    text.length = MIN(text.length, MAX_TEXT);
    brisk_error error = {0};
    store *files = store_open(write_model(rest), &error);
    tokenizer *vocabulary = files ? tokenizer_open(files, &error) : NULL;
    fuzz_explained(vocabulary, &error);
    if (vocabulary)
        use(files, vocabulary, text);
    tokenizer_close(vocabulary);
    store_close(files);
    return 0;
}
