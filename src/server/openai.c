// OpenAI's envelopes: errors, the model list, and all of a reply but its choices' content.
#include "server/openai.h"

#include <inttypes.h>
#include <math.h>

#include "server/json_write.h"

static const char *error_code(unsigned status, const brisk_error *error) {
    if (error->status == BRISK_CONTEXT_EXCEEDED)
        return "context_length_exceeded";
    return status == MHD_HTTP_UNAUTHORIZED ? "invalid_api_key" : NULL;
}

void openai_write_error(buffer *out, unsigned status, const brisk_error *error) {
    buffer_append_text(out, "{\"error\":{\"message\":");
    json_write_text(out, error->message);
    if (error->status == BRISK_CONTEXT_EXCEEDED)
        buffer_printf(out, ",\"n_prompt_tokens\":%d,\"n_ctx\":%d", error->prompt_tokens,
                      error->context_tokens);
    buffer_printf(out, ",\"type\":\"%s\",\"param\":",
                  status < MHD_HTTP_INTERNAL_SERVER_ERROR  ? "invalid_request_error"
                  : status == MHD_HTTP_SERVICE_UNAVAILABLE ? "unavailable_error"
                                                           : "server_error");
    json_write_text(out, *error->field ? error->field : NULL);
    buffer_append_text(out, ",\"code\":");
    json_write_text(out, error_code(status, error));
    buffer_append_text(out, "}}");
}

// ---- Models ----

// Clients look for the context under vLLM's, OpenRouter's or llama-server's name.
static void write_model(const exchange *call, buffer *out) {
    const brisk_info *info = brisk_engine_info(call->engine);
    buffer_append_text(out, "{\"id\":");
    json_write_text(out, call->site->model_name);
    buffer_printf(out,
                  ",\"object\":\"model\",\"created\":%" PRId64 ",\"owned_by\":\"brisk\","
                  "\"max_model_len\":%d,\"context_length\":%d,"
                  "\"meta\":{\"n_ctx\":%d,\"n_ctx_train\":%d,\"n_vocab\":%d}}",
                  call->site->started, info->context_tokens, info->context_tokens,
                  info->context_tokens, info->trained_context_tokens, info->vocabulary_size);
}

bool openai_serve_models(exchange *call, brisk_error *error) {
    buffer json = {0};
    buffer_append_text(&json, "{\"object\":\"list\",\"data\":[");
    write_model(call, &json);
    buffer_append_text(&json, "]}");
    return http_reply_json(call, &json, error);
}

bool openai_serve_model(exchange *call, brisk_error *error) {
    buffer json = {0};
    write_model(call, &json);
    return http_reply_json(call, &json, error);
}

// ---- Requests ----

static bool read_streaming(const field *body, reply *answer) {
    field options = field_member(body, "stream_options");
    return field_bool(field_member(body, "stream"), &answer->streamed) &&
           field_expect(&options, json_type_object) &&
           field_bool(field_member(&options, "include_usage"), &answer->stream_usage);
}

bool openai_serve(exchange *call, const reply_format *format, openai_submit_fn *submit,
                  brisk_error *error) {
    reply *answer = reply_new(call, format, error);
    if (!answer)
        return false;
    field body = {.value = call->json, .error = error};
    sampling chosen;
    bool submitted = sampling_read(&body, call->engine, &chosen) && read_streaming(&body, answer) &&
                     submit(&body, &chosen.request, answer);
    sampling_free(&chosen);
    if (submitted)
        return reply_send(answer, error);
    reply_free(answer);
    return false;
}

// ---- Replies ----

// Leaves the list of choices open.
static void write_head(const openai_shape *shape, const reply *answer, buffer *out) {
    buffer_printf(out, "{\"id\":\"%s-%s\",\"object\":\"%s\",\"created\":%" PRId64 ",\"model\":",
                  shape->id_prefix, answer->id, shape->object, answer->created);
    json_write_text(out, answer->call->site->model_name);
    buffer_append_text(out, ",\"system_fingerprint\":\"brisk-" BRISK_VERSION "\",\"choices\":[");
}

static void write_choice(const openai_shape *shape, const reply *answer, size_t index, choice *part,
                         buffer *out) {
    json_write_separator(out);
    buffer_printf(out, "{\"index\":%zu,", index);
    shape->write_content(answer, part, out);
    buffer_append_text(out, ",\"finish_reason\":");
    json_write_text(out, part->finish == BRISK_FINISH_NONE     ? NULL
                         : part->finish == BRISK_FINISH_LENGTH ? "length"
                                                               : "stop");
    buffer_append_char(out, '}');
}

static void write_usage(const brisk_usage *usage, buffer *out) {
    buffer_printf(out,
                  ",\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,\"total_tokens\":%d,"
                  "\"prompt_tokens_details\":{\"cached_tokens\":%d}}",
                  usage->prompt_tokens, usage->generated_tokens,
                  usage->prompt_tokens + usage->generated_tokens, usage->cached_tokens);
}

static void write_phase(const char *name, int32_t tokens, double seconds, double rate,
                        buffer *out) {
    buffer_printf(out, ",\"%s_n\":%d,\"%s_ms\":%.3f", name, tokens, name, seconds * 1e3);
    buffer_printf(out, ",\"%s_per_token_ms\":%.4f,\"%s_per_second\":%.3f", name,
                  rate > 0 ? 1e3 / rate : 0, name, rate);
}

// llama-server's object.
static void write_timings(const reply *answer, buffer *out) {
    const brisk_usage *usage = &answer->usage;
    int32_t computed = usage->prompt_tokens - usage->cached_tokens;
    buffer_printf(out, ",\"timings\":{\"cache_n\":%d", usage->cached_tokens);
    write_phase("prompt", computed, usage->prompt_seconds,
                usage->prompt_seconds > 0 ? computed / usage->prompt_seconds : 0, out);
    write_phase("predicted", usage->generated_tokens, usage->generation_seconds,
                reply_decode_rate(answer), out);
    buffer_append_char(out, '}');
}

static void write_totals(const reply *answer, buffer *out) {
    buffer_append_char(out, ']');
    write_usage(&answer->usage, out);
    write_timings(answer, out);
    buffer_append_char(out, '}');
}

void openai_write_whole(const openai_shape *shape, reply *answer, buffer *out) {
    write_head(shape, answer, out);
    for (size_t i = 0; i < answer->choice_count; i++)
        write_choice(shape, answer, i, &answer->choices[i], out);
    write_totals(answer, out);
}

void openai_write_chunk(const openai_shape *shape, const reply *answer, size_t index, choice *part,
                        buffer *out) {
    buffer_append_text(out, "data: ");
    write_head(shape, answer, out);
    write_choice(shape, answer, index, part, out);
    buffer_append_char(out, ']');
    if (answer->stream_usage)
        buffer_append_text(out, ",\"usage\":null");
    else if (answer->done && part->finish != BRISK_FINISH_NONE)
        write_timings(answer, out);
    buffer_append_text(out, "}\n\n");
}

void openai_write_end(const openai_shape *shape, const reply *answer, buffer *out) {
    if (answer->stream_usage) {
        buffer_append_text(out, "data: ");
        write_head(shape, answer, out);
        write_totals(answer, out);
        buffer_append_text(out, "\n\n");
    }
    buffer_append_text(out, "data: [DONE]\n\n");
}

void openai_write_logprob(buffer *out, float logprob) {
    // JSON has no infinity, and OpenAI writes this for a token that cannot occur.
    buffer_printf(out, "%.9g", isfinite(logprob) ? logprob : -9999.0);
}

const char *openai_token_bytes(const reply *answer, int32_t token, size_t *length) {
    const char *bytes = brisk_token_bytes(answer->call->engine, token, length);
    if (!bytes)
        *length = 0;
    return bytes ? bytes : "";
}
