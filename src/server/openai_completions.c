// POST /v1/completions.
#include "base/utf8.h"
#include "server/json_write.h"
#include "server/openai.h"
#include "server/prompts.h"
#include "server/reply_write.h"

// ---- The reply ----

static size_t count_characters(const char *text, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += (text[i] & 0xC0) != 0x80;
    return count;
}

// Tokens are keys here, so parts of a character are spelled out to keep them apart.
static void write_token(const reply *answer, int32_t token, buffer *out) {
    size_t length;
    const char *bytes = brisk_token_bytes(answer->call->engine, token, &length);
    json_write_separator(out);
    if (utf8_valid_length(bytes, length) == length) {
        json_write_string(out, bytes, length);
        return;
    }
    buffer_append_text(out, "\"bytes:");
    for (size_t i = 0; i < length; i++)
        buffer_printf(out, "\\\\x%02x", (unsigned char)bytes[i]);
    buffer_append_char(out, '"');
}

static void write_entry(const reply *answer, scored_token token, buffer *out) {
    write_token(answer, token.id, out);
    buffer_append_char(out, ':');
    reply_write_logprob(token.logprob, out);
}

// The likeliest tokens, and the chosen one if it is not among them.
static void write_alternatives(const reply *answer, const scored_token *chosen, size_t count,
                               buffer *out) {
    json_write_separator(out);
    buffer_append_char(out, '{');
    bool listed = false;
    for (size_t i = 1; i <= count; i++) {
        write_entry(answer, chosen[i], out);
        listed |= chosen[i].id == chosen->id;
    }
    if (!listed)
        write_entry(answer, *chosen, out);
    buffer_append_char(out, '}');
}

static void write_logprobs(const reply *answer, choice *part, buffer *out) {
    size_t stride = 1 + part->top_count;
    buffer_append_text(out, "{\"tokens\":[");
    for (size_t at = 0; at < part->score_count; at += stride)
        write_token(answer, part->scores[at].id, out);
    buffer_append_text(out, "],\"token_logprobs\":[");
    for (size_t at = 0; at < part->score_count; at += stride) {
        json_write_separator(out);
        reply_write_logprob(part->scores[at].logprob, out);
    }
    buffer_append_text(out, "],\"top_logprobs\":[");
    for (size_t at = 0; at < part->score_count; at += stride)
        write_alternatives(answer, &part->scores[at], part->top_count, out);
    buffer_append_text(out, "],\"text_offset\":[");
    for (size_t at = 0; at < part->score_count; at += stride) {
        buffer_printf(out, at ? ",%zu" : "%zu", part->text_offset);
        size_t length;
        const char *bytes = brisk_token_bytes(answer->call->engine, part->scores[at].id, &length);
        part->text_offset += count_characters(bytes, length);
    }
    buffer_append_text(out, "]}");
}

static void write_text(const reply *answer, choice *part, buffer *out) {
    buffer_append_text(out, "\"text\":");
    json_write_string(out, part->text.data, part->text.length);
    buffer_append_text(out, ",\"logprobs\":");
    if (answer->chosen.request.logprobs && (!answer->streamed || part->score_count > 0))
        write_logprobs(answer, part, out);
    else
        buffer_append_text(out, "null");
}

static const openai_shape shape = {"cmpl", "text_completion", write_text};

static void write_whole(reply *answer, buffer *out) {
    openai_write_whole(&shape, answer, out);
}

static void write_piece(reply *answer, size_t index, buffer *out) {
    openai_write_chunk(&shape, answer, index, &answer->choices[index], out);
}

static void write_end(const reply *answer, buffer *out) {
    openai_write_end(&shape, answer, out);
}

// ---- The request ----

static bool echo_prompts(const field *prompts, reply *answer) {
    bool echoed = prompts_check_echo(prompts, answer, 0);
    for (size_t i = 0; echoed && i < answer->choice_count; i++) {
        field prompt = prompts_find(prompts, &answer->choices[i]);
        echoed = prompt_spell(&prompt, answer->call->engine, &answer->choices[i].text);
    }
    return echoed;
}

// A count of alternatives. Some clients send chat's boolean here.
static bool read_logprobs(field logprobs, brisk_request *request) {
    if (field_is(&logprobs, json_type_boolean))
        return field_bool(logprobs, &request->logprobs);
    request->logprobs = logprobs.value != NULL;
    return field_int(logprobs, 0, MAX_TOP_LOGPROBS, &request->top_logprobs);
}

static bool submit(const field *body, reply *answer) {
    brisk_request *request = &answer->chosen.request;
    field suffix = field_member(body, "suffix");
    if (suffix.value && !field_equals(&suffix, ""))
        return field_fail(&suffix, "is not supported; leave it out");
    field echo_field = field_member(body, "echo");
    bool echo = false;
    if (!field_bool(echo_field, &echo) || !read_logprobs(field_member(body, "logprobs"), request))
        return false;
    if (echo && request->logprobs)
        return field_fail(&echo_field, "cannot go with 'logprobs': prompt tokens are not scored");
    field prompts = field_member(body, "prompt");
    return openai_read_stream_options(body, answer) && prompts_submit(&prompts, answer) &&
           (!echo || echo_prompts(&prompts, answer));
}

bool openai_serve_completions(exchange *call, brisk_error *error) {
    static const dialect completions = {submit, write_whole, write_piece, write_end};
    return reply_serve(call, &completions, error);
}
