#include "server/extras.h"

#include "engine/engine.h"
#include "server/llama.h"
#include "server/prompts.h"

// The tokens that the text would be as a raw prompt. Release them with brisk_free.
static int32_t *tokenize_input(const exchange *call, size_t *count, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    field input = field_member(&body, "input");
    if (!field_require(&input) || !field_expect(&input, json_type_string))
        return NULL;
    return brisk_tokenize(call->engine, json_object_get_string(input.value), field_length(&input),
                          BRISK_TOKENIZE_ADD_BOS | BRISK_TOKENIZE_PARSE_CONTROL, count, error);
}

bool extras_serve_tokenize(exchange *call, brisk_error *error) {
    size_t count;
    int32_t *tokens = tokenize_input(call, &count, error);
    if (!tokens)
        return false;
    buffer json = {0};
    buffer_append_text(&json, "{\"tokens\":[");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&json, i ? ",%d" : "%d", tokens[i]);
    buffer_append_text(&json, "]}");
    brisk_free(tokens);
    return http_reply_json(call, &json, error);
}

bool extras_serve_count(exchange *call, brisk_error *error) {
    size_t count;
    int32_t *tokens = tokenize_input(call, &count, error);
    if (!tokens)
        return false;
    brisk_free(tokens);
    buffer json = {0};
    buffer_printf(&json, "{\"count\":%zu}", count);
    return http_reply_json(call, &json, error);
}

// Leaves out control tokens, and the space that the tokenizer put after a leading BOS.
static bool spell_text(const field *tokens, const brisk_engine *engine, buffer *out) {
    const tokenizer *vocabulary = engine->loaded->vocabulary;
    bool drops_space = false;
    for (size_t i = 0; i < field_count(tokens); i++) {
        field item = field_item(tokens, i);
        int32_t token;
        if (!field_token(&item, engine, &token))
            return false;
        text_view bytes = tokenizer_bytes(vocabulary, token);
        size_t skipped = drops_space && bytes.length > 0 && bytes.data[0] == ' ';
        if (!tokenizer_is_control(vocabulary, token))
            buffer_append(out, bytes.data + skipped, bytes.length - skipped);
        if (out->length > MAX_ECHO_BYTES)
            return field_fail(tokens, "spells over %d MiB of text", MAX_ECHO_BYTES >> 20);
        drops_space =
            i == 0 && token == tokenizer_bos(vocabulary) && tokenizer_adds_space(vocabulary);
    }
    return !out->failed || error_no_memory(tokens->error);
}

bool extras_serve_detokenize(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    field tokens = field_member(&body, "tokens");
    buffer text = {0};
    bool replied = field_require(&tokens) && field_expect(&tokens, json_type_array) &&
                   spell_text(&tokens, call->engine, &text) &&
                   llama_reply_with_text(call, "text", text.data, text.length, error);
    buffer_free(&text);
    return replied;
}
