// POST /v1/chat/completions.
#include "server/json_members.h"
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

static const char *const TEXT_KEYS[] = {
    [PART_TEXT] = "content", [PART_REASONING] = "reasoning_content"};

// Joins what is new in the parts of one kind, without moving on.
static bool write_text(choice ahead, part_kind kind, buffer *out) {
    bool any = false;
    for (part_delta next; choice_next_delta(&ahead, &next);) {
        if (next.part->kind != kind || next.length == 0)
            continue;
        if (!any)
            json_open_member(out, TEXT_KEYS[kind], '"');
        any = true;
        json_write_escaped(out, next.text, next.length);
    }
    buffer_append_text(out, any ? "\"" : "");
    return any;
}

static void write_call(const reply *answer, const choice *part, const part_delta *call,
                       buffer *out) {
    json_open_item(out);
    if (answer->streamed)
        buffer_printf(out, "\"index\":%zu", call->call_index);
    if (call->opens) {
        json_write_key(out, "id");
        reply_write_call_id(answer, part, call->index, "call_", out);
        json_text_member(out, "type", "function");
    }
    json_open_member(out, "function", '{');
    if (call->opens)
        json_text_member(out, "name", call->part->name);
    json_write_key(out, "arguments");
    json_write_string(out, call->text, call->length);
    buffer_append_text(out, "}}");
}

// Moves past all that is new.
static bool write_calls(const reply *answer, choice *part, buffer *out) {
    bool any = false;
    for (part_delta next; choice_next_delta(part, &next);) {
        if (next.part->kind != PART_TOOL_CALL || !(next.opens || next.length > 0))
            continue;
        if (!any)
            json_open_member(out, "tool_calls", '[');
        any = true;
        write_call(answer, part, &next, out);
    }
    buffer_append_text(out, any ? "]" : "");
    return any;
}

// A whole message is one delta that has everything.
static void write_message(const reply *answer, choice *part, buffer *out) {
    buffer_append_text(out, answer->streamed ? "\"delta\":{" : "\"message\":{");
    if (!part->begun)
        buffer_append_text(out, "\"role\":\"assistant\",\"refusal\":null");
    bool has_text = write_text(*part, PART_TEXT, out);
    bool reasons = write_text(*part, PART_REASONING, out), calls = write_calls(answer, part, out);
    if (!has_text && (!part->begun || (!reasons && !calls && part->finish == BRISK_FINISH_NONE))) {
        json_write_key(out, "content");
        buffer_append_text(out, calls ? "null" : "\"\"");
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
    choice ahead = *part; // the parser may be holding the new text back
    if (choice_next_delta(&ahead, &(part_delta){0}) || part->score_count > 0 ||
        part->finish != BRISK_FINISH_NONE)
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
    conversation chat;
    bool submitted = conversation_init(&chat, body->error) &&
                     openai_read_chat(answer->call, body, &chat) &&
                     conversation_submit(&chat, answer, body->error);
    conversation_free(&chat);
    return submitted;
}

bool openai_serve_chat(exchange *call, brisk_error *error) {
    static const dialect chat = {submit, write_whole, write_piece, write_end};
    return reply_serve(call, &chat, error);
}
