// The public functions that show how a model turns text into a prompt.
#include "engine/engine.h"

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
    return chat_template_source(engine->loaded->chat);
}

char *brisk_chat_render(const brisk_engine *engine, const brisk_chat *chat, size_t *length,
                        brisk_error *error) {
    prompt rendered = {0};
    buffer text = {0};
    if (chat_template_render(engine->loaded->chat, chat, &rendered, error)) {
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
