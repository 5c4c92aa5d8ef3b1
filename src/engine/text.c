// The public functions that show how a model turns text into a prompt.
#include <stdlib.h>

#include "engine/engine.h"

int32_t *brisk_tokenize(const brisk_engine *engine, const char *text, size_t length, unsigned flags,
                        size_t *count, brisk_error *error) {
    token_list tokens = {0};
    *count = 0;
    // Reserving first keeps an empty result apart from a failure.
    if ((ARRAY_RESERVE(tokens.ids, tokens.capacity, 1) || error_no_memory(error)) &&
        tokenizer_encode(engine->loaded->vocabulary, text, length, flags, &tokens, error)) {
        *count = tokens.count;
        return tokens.ids;
    }
    free(tokens.ids);
    return NULL;
}

const char *brisk_token_bytes(const brisk_engine *engine, int32_t token, size_t *length) {
    const tokenizer *vocabulary = engine->loaded->vocabulary;
    *length = 0;
    if (token < 0 || token >= tokenizer_size(vocabulary))
        return token >= 0 && token < engine->info.vocabulary_size ? "" : NULL;
    text_view bytes = tokenizer_bytes(vocabulary, token);
    *length = bytes.length;
    return bytes.data;
}

void brisk_free(void *memory) {
    free(memory);
}

int32_t brisk_bos_token(const brisk_engine *engine) {
    return tokenizer_bos(engine->loaded->vocabulary);
}

int32_t brisk_eos_token(const brisk_engine *engine) {
    return tokenizer_eos(engine->loaded->vocabulary);
}

bool brisk_adds_bos(const brisk_engine *engine) {
    return tokenizer_adds_bos(engine->loaded->vocabulary);
}

const char *brisk_chat_template(const brisk_engine *engine) {
    return engine->embeds ? NULL : chat_template_source(engine->loaded->chat);
}

char *brisk_chat_render(const brisk_engine *engine, const brisk_chat *chat, size_t *length,
                        brisk_error *error) {
    prompt rendered = {0};
    buffer text = {0};
    if (engine_does(engine, BRISK_TASK_GENERATE, error) &&
        chat_template_render(engine->loaded->chat, chat, &rendered, error)) {
        buffer_append_text(&rendered.text, ""); // an empty prompt is not a failure
        if (rendered.text.failed) {
            error_no_memory(error);
        } else {
            text = rendered.text;
            rendered.text = (buffer){0};
        }
    }
    prompt_free(&rendered);
    *length = text.length;
    return text.data;
}
