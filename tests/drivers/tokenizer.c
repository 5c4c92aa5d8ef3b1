// Exposes a model's tokenizer. Bytes travel as hex, and results as lines of JSON.
//   tokenizer encode MODEL          each input line is "FLAGS tHEX", or "chat" and then spans,
//                                   tHEX for template and cHEX for content
//   tokenizer reuse MODEL           the same through the memo, with a salt before each line; a
//   result
//                                   starts with how many of its tokens were recalled
//   tokenizer describe MODEL        special ids, and each token's bytes and roles
//   tokenizer write MODEL OUT SIZE  a GGUF file with only the tokenizer
#include <stdio.h>
#include <stdlib.h>

#include "text/tokenizer.h"

static void append_span(prompt *out, const char *span) {
    for (const char *hex = span + 1; hex[0] && hex[1]; hex += 2) {
        char byte = (char)strtol((char[]){hex[0], hex[1], '\0'}, NULL, 16);
        prompt_append(out, &byte, 1, span[0] == 'c' ? PROMPT_CONTENT : PROMPT_TEMPLATE);
    }
}

static bool encode_line(const tokenizer *vocabulary, char *line, bool reuses, brisk_error *error) {
    const token_reuse *reuse = reuses ? &(token_reuse){strsep(&line, " ")} : NULL;
    uint64_t recalled_before = tokenizer_recalled_tokens(vocabulary);
    const char *mode = strsep(&line, " \n");
    prompt text = {0};
    for (const char *span; (span = strsep(&line, " \n")) && *span;)
        append_span(&text, span);
    token_list tokens = {0};
    bool ok =
        strcmp(mode, "chat") == 0
            ? tokenizer_encode_prompt(vocabulary, &text, reuse, &tokens, error)
            : tokenizer_encode_reusing(vocabulary, text.text.data, text.text.length,
                                       (unsigned)strtoul(mode, NULL, 10), reuse, &tokens, error);
    printf("[");
    if (reuses)
        printf("%d", (int)(tokenizer_recalled_tokens(vocabulary) - recalled_before));
    for (size_t i = 0; i < tokens.count; i++)
        printf("%s%d", i > 0 || reuses ? "," : "", tokens.ids[i]);
    printf("]\n");
    free(tokens.ids);
    prompt_free(&text);
    return ok;
}

static bool encode_lines(const tokenizer *vocabulary, bool reuses, brisk_error *error) {
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;
    while (ok && getline(&line, &capacity, stdin) > 0)
        ok = encode_line(vocabulary, line, reuses, error);
    free(line);
    return ok;
}

static bool describe(const tokenizer *vocabulary) {
    printf("{\"bos\":%d,\"eos\":%d,\"adds_space\":%d,\"tokens\":[", tokenizer_bos(vocabulary),
           tokenizer_eos(vocabulary), tokenizer_adds_space(vocabulary));
    for (int32_t token = 0; token < tokenizer_size(vocabulary); token++) {
        text_view bytes = tokenizer_bytes(vocabulary, token);
        printf("%s[\"", token > 0 ? "," : "");
        for (size_t i = 0; i < bytes.length; i++)
            printf("%02x", (uint8_t)bytes.data[i]);
        printf("\",%d,%d]", tokenizer_is_control(vocabulary, token),
               tokenizer_is_end(vocabulary, token));
    }
    printf("]}\n");
    return true;
}

static bool write_file(const tokenizer *vocabulary, const char *path, const char *size,
                       brisk_error *error) {
    gguf_writer *writer = gguf_writer_open(path, error);
    if (!writer)
        return false;
    gguf_writer_set_string(writer, "general.architecture", "llama");
    bool ok = tokenizer_write_gguf(vocabulary, writer, (int32_t)strtol(size, NULL, 10), error) &&
              gguf_writer_finish(writer, error);
    gguf_writer_close(writer);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    brisk_error error = {0};
    store *files = store_open(argv[2], &error);
    tokenizer *vocabulary = files ? tokenizer_open(files, &error) : NULL;
    bool ok = vocabulary != NULL;
    if (ok && strcmp(argv[1], "write") == 0 && argc == 5)
        ok = write_file(vocabulary, argv[3], argv[4], &error);
    else if (ok && strcmp(argv[1], "describe") == 0)
        ok = describe(vocabulary);
    else if (ok)
        ok = encode_lines(vocabulary, strcmp(argv[1], "reuse") == 0, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    tokenizer_close(vocabulary);
    store_close(files);
    return ok ? 0 : 1;
}
