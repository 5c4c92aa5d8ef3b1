// POST /v1/chat/completions.
#include "server/json_write.h"
#include "server/openai.h"
#include "server/openai_messages.h"
#include "server/reply_write.h"

static void write_logprobs(const reply *answer, const choice *part, buffer *out) {
    if (!answer->chosen.request.logprobs || (answer->streamed && part->score_count == 0)) {
        buffer_append_text(out, ",\"logprobs\":null");
        return;
    }
    buffer_append_text(out, ",\"logprobs\":{\"content\":");
    reply_write_scores(answer, part, out);
    buffer_append_text(out, ",\"refusal\":null}");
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

static bool submit(const field *body, reply *answer) {
    if (!openai_read_stream_options(body, answer) || !read_logprobs(body, &answer->chosen.request))
        return false;
    brisk_chat *chat = openai_read_chat(answer->call, body);
    brisk_request request = answer->chosen.request;
    request.chat = chat;
    bool submitted = chat && reply_submit(answer, &request, body->error);
    brisk_chat_free(chat);
    return submitted;
}

bool openai_serve_chat(exchange *call, brisk_error *error) {
    static const dialect chat = {submit, write_whole, write_piece, write_end};
    return reply_serve(call, &chat, error);
}
