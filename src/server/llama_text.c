// llama-server's routes that only handle text: /tokenize, /detokenize and /apply-template.
#include <stdlib.h>

#include "base/utf8.h"
#include "server/json_write.h"
#include "server/llama.h"
#include "server/openai_messages.h"
#include "server/prompts.h"

enum { MAX_PIECES = 1 << 21 }; // each is some 25 bytes of the reply

bool llama_reply_with_text(exchange *call, const char *key, const char *text, size_t length,
                           brisk_error *error) {
    buffer json = {0};
    buffer_printf(&json, "{\"%s\":", key);
    json_write_string(&json, text, length);
    buffer_append_char(&json, '}');
    return http_reply_json(call, &json, error);
}

static void write_piece(const brisk_engine *engine, int32_t token, buffer *out) {
    size_t length;
    const char *bytes = brisk_token_bytes(engine, token, &length);
    buffer_printf(out, "{\"id\":%d,\"piece\":", token);
    if (utf8_valid_length(bytes, length) == length)
        json_write_string(out, bytes, length);
    else
        json_write_bytes(out, bytes, length);
    buffer_append_char(out, '}');
}

static bool reply_with_tokens(exchange *call, const token_ids *tokens, bool with_pieces,
                              brisk_error *error) {
    if (with_pieces && tokens->count > MAX_PIECES)
        return error_field(error, "with_pieces", "'with_pieces' is for at most %d tokens, not %zu",
                           MAX_PIECES, tokens->count);
    buffer json = {0};
    buffer_append_text(&json, "{\"tokens\":[");
    for (size_t i = 0; i < tokens->count; i++) {
        json_write_separator(&json);
        if (with_pieces)
            write_piece(call->engine, tokens->ids[i], &json);
        else
            buffer_printf(&json, "%d", tokens->ids[i]);
    }
    buffer_append_text(&json, "]}");
    return http_reply_json(call, &json, error);
}

bool llama_serve_tokenize(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    field content = field_member(&body, "content");
    bool add_special = false;
    bool parse_special = true;
    bool with_pieces = false;
    if (!field_bool(field_member(&body, "add_special"), &add_special) ||
        !field_bool(field_member(&body, "parse_special"), &parse_special) ||
        !field_bool(field_member(&body, "with_pieces"), &with_pieces))
        return false;
    unsigned flags = (add_special ? BRISK_TOKENIZE_ADD_BOS : 0) |
                     (parse_special ? BRISK_TOKENIZE_PARSE_CONTROL : 0);
    token_ids tokens = {0};
    bool replied = prompt_tokenize(&content, call->engine, flags, &tokens) &&
                   reply_with_tokens(call, &tokens, with_pieces, error);
    free(tokens.ids);
    return replied;
}

static bool check_ids(const field *tokens, const brisk_engine *engine) {
    if (!field_require(tokens) || !field_expect(tokens, json_type_array))
        return false;
    int32_t id;
    for (size_t i = 0; i < field_count(tokens); i++) {
        field token = field_item(tokens, i);
        if (!field_token(&token, engine, &id))
            return false;
    }
    return true;
}

bool llama_serve_detokenize(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    field tokens = field_member(&body, "tokens");
    if (!check_ids(&tokens, call->engine))
        return false;
    buffer text = {0};
    bool replied = prompt_spell(&tokens, call->engine, &text) &&
                   llama_reply_with_text(call, "content", text.data, text.length, error);
    buffer_free(&text);
    return replied;
}

bool llama_serve_apply_template(exchange *call, brisk_error *error) {
    field body = {.value = call->json, .error = error};
    conversation chat;
    size_t length = 0;
    char *text = conversation_init(&chat, error) && openai_read_chat(call, &body, &chat)
                     ? conversation_render(&chat, call->engine, &length, error)
                     : NULL;
    bool replied = text && llama_reply_with_text(call, "prompt", text, length, error);
    brisk_free(text);
    conversation_free(&chat);
    return replied;
}
