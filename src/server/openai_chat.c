// POST /v1/chat/completions.
#include "server/json_write.h"
#include "server/openai.h"
#include "server/openai_messages.h"

// Leaves the object open.
static void write_token(const reply *answer, scored_token token, buffer *out) {
    size_t length;
    const char *bytes = openai_token_bytes(answer, token.id, &length);
    json_write_separator(out);
    buffer_printf(out, "{\"id\":%d,\"token\":", token.id);
    json_write_string(out, bytes, length);
    buffer_append_text(out, ",\"logprob\":");
    openai_write_logprob(out, token.logprob);
    buffer_append_text(out, ",\"bytes\":[");
    for (size_t i = 0; i < length; i++)
        buffer_printf(out, i ? ",%d" : "%d", (unsigned char)bytes[i]);
    buffer_append_char(out, ']');
}

static void write_logprobs(const reply *answer, const choice *part, buffer *out) {
    if (!answer->logprobs || (answer->streamed && part->score_count == 0)) {
        buffer_append_text(out, ",\"logprobs\":null");
        return;
    }
    buffer_append_text(out, ",\"logprobs\":{\"content\":[");
    for (size_t at = 0; at < part->score_count; at += 1 + part->top_count) {
        write_token(answer, part->scores[at], out);
        buffer_append_text(out, ",\"top_logprobs\":[");
        for (size_t i = 1; i <= part->top_count; i++) {
            write_token(answer, part->scores[at + i], out);
            buffer_append_char(out, '}');
        }
        buffer_append_text(out, "]}");
    }
    buffer_append_text(out, "],\"refusal\":null}");
}

static void write_message(const reply *answer, choice *part, buffer *out) {
    buffer_append_text(out, answer->streamed ? "\"delta\":{" : "\"message\":{");
    if (!part->begun)
        buffer_append_text(out, "\"role\":\"assistant\",\"refusal\":null");
    if (!part->begun || part->text.length > 0 || part->finish == BRISK_FINISH_NONE) {
        json_write_separator(out);
        buffer_append_text(out, "\"content\":");
        json_write_string(out, part->text.data, part->text.length);
    }
    buffer_append_char(out, '}');
    write_logprobs(answer, part, out);
}

static const openai_shape whole_shape = {"chatcmpl", "chat.completion", write_message};
static const openai_shape chunk_shape = {"chatcmpl", "chat.completion.chunk", write_message};

static void write_whole(reply *answer, buffer *out) {
    openai_write_whole(&whole_shape, answer, out);
}

// As with OpenAI, the role has a chunk to itself. It waits for the first token, so that a client
// which times the first chunk still measures the prefill.
static void write_piece(reply *answer, size_t index, buffer *out) {
    choice *part = &answer->choices[index];
    if (!part->begun)
        openai_write_chunk(&chunk_shape, answer, index, &(choice){0}, out);
    part->begun = true;
    openai_write_chunk(&chunk_shape, answer, index, part, out);
}

static void write_end(const reply *answer, buffer *out) {
    openai_write_end(&chunk_shape, answer, out);
}

static bool read_logprobs(const field *body, brisk_request *request) {
    field top = field_member(body, "top_logprobs");
    if (!field_bool(field_member(body, "logprobs"), &request->logprobs) ||
        !field_int(top, 0, MAX_TOP_LOGPROBS, &request->top_logprobs))
        return false;
    return request->logprobs || request->top_logprobs == 0 ||
           field_fail(&top, "needs 'logprobs' to be true");
}

static bool require_flag(field at, bool only_value) {
    bool value = only_value;
    return field_bool(at, &value) &&
           (value == only_value ||
            field_fail(&at, "supports only %s", only_value ? "true" : "false"));
}

static bool refuse_unsupported(const field *body) {
    static const char *const keys[] = {"audio", "web_search_options", "chat_template"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        field at = field_member(body, keys[i]);
        if (at.value)
            return field_fail(&at, "is not supported; leave it out");
    }
    return require_flag(field_member(body, "add_generation_prompt"), true) &&
           require_flag(field_member(body, "continue_final_message"), false);
}

static bool submit(const field *body, brisk_request *request, reply *answer) {
    brisk_chat *chat = brisk_chat_new();
    if (!chat)
        return error_no_memory(body->error);
    request->chat = chat;
    bool submitted = refuse_unsupported(body) && read_logprobs(body, request) &&
                     openai_read_chat(body, chat) && reply_submit(answer, request, body->error);
    brisk_chat_free(chat);
    return submitted;
}

bool openai_serve_chat(exchange *call, brisk_error *error) {
    static const reply_format format = {write_whole, write_piece, write_end};
    return openai_serve(call, &format, submit, error);
}
