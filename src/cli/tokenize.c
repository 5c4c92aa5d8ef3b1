// brisk tokenize: standard input to token ids. It opens no engine, so a bare vocabulary will do.
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "store/hub.h"
#include "text/tokenizer.h"

static bool print_tokens(const tokenizer *vocabulary, unsigned flags, brisk_error *error) {
    buffer text = {0};
    token_list tokens = {0};
    bool encoded = console_read_input(&text, error) &&
                   tokenizer_encode(vocabulary, text.data, text.length, flags, &tokens, error);
    if (encoded) {
        putchar('[');
        for (size_t i = 0; i < tokens.count; i++)
            printf(i ? ", %d" : "%d", tokens.ids[i]);
        puts("]");
    }
    free(tokens.ids);
    buffer_free(&text);
    return encoded;
}

bool command_tokenize(const settings *given, brisk_error *error) {
    hub_options options = {.progress = given->engine.progress};
    char *path = hub_resolve(given->model, &options, error);
    store *files = path ? store_open(path, error) : NULL;
    free(path);
    if (!files)
        return false;
    unsigned flags = (given->no_bos ? 0 : BRISK_TOKENIZE_ADD_BOS) |
                     (given->parse_control ? BRISK_TOKENIZE_PARSE_CONTROL : 0);
    tokenizer *vocabulary = tokenizer_open(files, error);
    bool printed = vocabulary && print_tokens(vocabulary, flags, error);
    tokenizer_close(vocabulary);
    store_close(files);
    return printed;
}
