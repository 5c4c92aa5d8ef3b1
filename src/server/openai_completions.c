// POST /v1/completions.
#include <stdlib.h>

#include "base/utf8.h"
#include "server/json_write.h"
#include "server/openai.h"

enum { MAX_ALL_CHOICES = 1024 };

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
    const char *bytes = openai_token_bytes(answer, token, &length);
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
    openai_write_logprob(out, token.logprob);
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
        openai_write_logprob(out, part->scores[at].logprob);
    }
    buffer_append_text(out, "],\"top_logprobs\":[");
    for (size_t at = 0; at < part->score_count; at += stride)
        write_alternatives(answer, &part->scores[at], part->top_count, out);
    buffer_append_text(out, "],\"text_offset\":[");
    for (size_t at = 0; at < part->score_count; at += stride) {
        buffer_printf(out, at ? ",%zu" : "%zu", part->text_offset);
        size_t length;
        const char *bytes = openai_token_bytes(answer, part->scores[at].id, &length);
        part->text_offset += count_characters(bytes, length);
    }
    buffer_append_text(out, "]}");
}

static void write_text(const reply *answer, choice *part, buffer *out) {
    buffer_append_text(out, "\"text\":");
    json_write_string(out, part->text.data, part->text.length);
    buffer_append_text(out, ",\"logprobs\":");
    if (answer->logprobs && (!answer->streamed || part->score_count > 0))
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

// Starts the newest choices with their prompt.
static void echo_prompt(const brisk_request *request, reply *answer) {
    for (size_t i = answer->choice_count - (size_t)request->choices; i < answer->choice_count;
         i++) {
        buffer *text = &answer->choices[i].text;
        buffer_append(text, request->text, request->text_length);
        for (size_t at = 0; at < request->token_count; at++) {
            size_t length;
            const char *bytes = openai_token_bytes(answer, request->tokens[at], &length);
            buffer_append(text, bytes, length);
        }
    }
}

static bool read_ids(const field *prompt, int32_t vocabulary_size, int32_t *ids) {
    for (size_t i = 0; i < field_count(prompt); i++) {
        field id = field_item(prompt, i);
        if (!field_require(&id) || !field_int(id, 0, vocabulary_size - 1, &ids[i]))
            return false;
    }
    return true;
}

static bool submit_prompt(const field *prompt, brisk_request request, bool echo, reply *answer) {
    int32_t *ids = NULL;
    if (field_is(prompt, json_type_string)) {
        request.text = json_object_get_string(prompt->value);
        request.text_length = (size_t)json_object_get_string_len(prompt->value);
    } else if (field_count(prompt) > 0) {
        request.token_count = field_count(prompt);
        request.tokens = ids = calloc(request.token_count, sizeof *ids);
        if (!ids)
            return error_no_memory(prompt->error);
    } else {
        return field_fail(prompt, "must be a string or a non-empty array of token ids");
    }
    int32_t vocabulary_size = brisk_engine_info(answer->call->engine)->vocabulary_size;
    bool submitted = (!ids || read_ids(prompt, vocabulary_size, ids)) &&
                     reply_submit(answer, &request, prompt->error);
    if (submitted && echo)
        echo_prompt(&request, answer);
    free(ids);
    return submitted;
}

static bool submit_prompts(field prompts, const brisk_request *request, bool echo, reply *answer) {
    field first = field_item(&prompts, 0);
    if (!field_is(&first, json_type_string) && !field_is(&first, json_type_array))
        return field_require(&prompts) && submit_prompt(&prompts, *request, echo, answer);
    if (field_count(&prompts) * (size_t)request->choices > MAX_ALL_CHOICES)
        return field_fail(&prompts, "times 'n' must come to at most %d choices", MAX_ALL_CHOICES);
    for (size_t i = 0; i < field_count(&prompts); i++) {
        field prompt = field_item(&prompts, i);
        if (!submit_prompt(&prompt, *request, echo, answer))
            return false;
    }
    return true;
}

// A count of alternatives. Some clients send chat's boolean here.
static bool read_logprobs(field logprobs, brisk_request *request) {
    if (field_is(&logprobs, json_type_boolean))
        return field_bool(logprobs, &request->logprobs);
    request->logprobs = logprobs.value != NULL;
    return field_int(logprobs, 0, MAX_TOP_LOGPROBS, &request->top_logprobs);
}

static bool submit(const field *body, brisk_request *request, reply *answer) {
    field suffix = field_member(body, "suffix");
    if (suffix.value && !field_equals(&suffix, ""))
        return field_fail(&suffix, "is not supported; leave it out");
    field echo_field = field_member(body, "echo");
    bool echo = false;
    if (!field_bool(echo_field, &echo) || !read_logprobs(field_member(body, "logprobs"), request))
        return false;
    if (echo && request->logprobs)
        return field_fail(&echo_field, "cannot go with 'logprobs': prompt tokens are not scored");
    return submit_prompts(field_member(body, "prompt"), request, echo, answer);
}

bool openai_serve_completions(exchange *call, brisk_error *error) {
    static const reply_format format = {write_whole, write_piece, write_end};
    return openai_serve(call, &format, submit, error);
}
