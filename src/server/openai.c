// OpenAI's envelopes: errors, and all of a reply but its choices' content.
#include "server/openai.h"

#include <inttypes.h>

#include "server/conversation.h"
#include "server/json_write.h"
#include "server/reply_write.h"
#include "server/served_models.h"

static const char *error_code(unsigned status, const brisk_error *error) {
    if (error->status == BRISK_CONTEXT_EXCEEDED)
        return "context_length_exceeded";
    if (status == MHD_HTTP_TOO_MANY_REQUESTS)
        return "rate_limit_exceeded";
    return status == MHD_HTTP_UNAUTHORIZED ? "invalid_api_key" : NULL;
}

static const char *error_type(unsigned status) {
    if (status == MHD_HTTP_TOO_MANY_REQUESTS)
        return "rate_limit_error";
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        return "unavailable_error";
    return status < MHD_HTTP_INTERNAL_SERVER_ERROR ? "invalid_request_error" : "server_error";
}

void openai_write_error(buffer *out, unsigned status, const brisk_error *error) {
    buffer_append_text(out, "{\"error\":{\"message\":");
    json_write_text(out, error->message);
    if (error->status == BRISK_CONTEXT_EXCEEDED)
        buffer_printf(out, ",\"n_prompt_tokens\":%d,\"n_ctx\":%d", error->prompt_tokens,
                      error->context_tokens);
    buffer_printf(out, ",\"type\":\"%s\",\"param\":", error_type(status));
    json_write_text(out, *error->field ? error->field : NULL);
    buffer_append_text(out, ",\"code\":");
    json_write_text(out, error_code(status, error));
    buffer_append_text(out, "}}");
}

// ---- Requests ----

bool openai_read_stream_options(const field *body, reply *answer) {
    field options = field_member(body, "stream_options");
    return field_expect(&options, json_type_object) &&
           field_bool(field_member(&options, "include_usage"), &answer->stream_usage);
}

// ---- Replies ----

// Leaves the list of choices open.
static void write_head(const openai_shape *shape, const reply *answer, buffer *out) {
    buffer_printf(out, "{\"id\":\"%s-%s\",\"object\":\"%s\",\"created\":%" PRId64 ",\"model\":",
                  shape->id_prefix, answer->id, shape->object, answer->created);
    json_write_text(out, served_name(answer->call));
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
                         : choice_calls_tools(part)            ? "tool_calls"
                                                               : "stop");
    buffer_append_char(out, '}');
}

static void write_usage(const brisk_usage *usage, buffer *out) {
    buffer_printf(out,
                  ",\"usage\":{\"prompt_tokens\":%d,\"completion_tokens\":%d,\"total_tokens\":%d,"
                  "\"prompt_tokens_details\":{\"cached_tokens\":%d",
                  usage->prompt_tokens, usage->generated_tokens,
                  usage->prompt_tokens + usage->generated_tokens, usage->cached_tokens);
    if (usage->image_tokens > 0)
        buffer_printf(out, ",\"image_tokens\":%d", usage->image_tokens);
    buffer_append_text(out, "}}");
}

static void write_extensions(const reply *answer, buffer *out) {
    reply_write_costs(&answer->usage, answer->choice_count, out);
    reply_write_warnings(answer, out);
}

static void write_totals(const reply *answer, buffer *out) {
    buffer_append_char(out, ']');
    write_usage(&answer->usage, out);
    write_extensions(answer, out);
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
        write_extensions(answer, out);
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
