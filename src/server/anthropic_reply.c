// Anthropic's messages, events and errors. Each part of the reply is one content block.
#include "server/anthropic.h"
#include "server/call_arguments.h"
#include "server/json_write.h"
#include "server/reply_write.h"
#include "server/served_models.h"

// ---- Errors ----

static const char *error_type(unsigned status) {
    switch (status) {
    case MHD_HTTP_UNAUTHORIZED:
        return "authentication_error";
    case MHD_HTTP_FORBIDDEN:
        return "permission_error";
    case MHD_HTTP_TOO_MANY_REQUESTS:
        return "rate_limit_error";
    case MHD_HTTP_NOT_FOUND:
        return "not_found_error";
    case STATUS_TOO_LARGE:
        return "request_too_large";
    case MHD_HTTP_SERVICE_UNAVAILABLE:
        return "overloaded_error";
    default:
        return status < MHD_HTTP_INTERNAL_SERVER_ERROR ? "invalid_request_error" : "api_error";
    }
}

void anthropic_write_error(buffer *out, unsigned status, const brisk_error *error) {
    brisk_error shown = *error;
    // Agents match these words to know when to compact. The reply needs a token of the context.
    if (error->status == BRISK_CONTEXT_EXCEEDED)
        error_set(&shown, error->status, "prompt is too long: %d tokens > %d maximum",
                  error->prompt_tokens, error->context_tokens - 1);
    buffer_printf(
        out, "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":", error_type(status));
    json_write_text(out, shown.message);
    buffer_append_text(out, "},\"request_id\":null}");
}

void anthropic_write_failure(reply *answer, buffer *out) {
    buffer_append_text(out, "event: error\ndata: ");
    anthropic_write_error(out, http_status_of(&answer->failure), &answer->failure);
    buffer_append_text(out, "\n\n");
}

// ---- Messages ----

// A broken call gets no arguments, so that the client cannot run it with some of them.
static void write_input(const reply_part *call, buffer *out) {
    json_object *arguments = call_arguments_parse(call, out);
    if (arguments)
        json_write_value(out, arguments);
    else
        buffer_append_text(out, "{}");
    json_object_put(arguments);
}

// A stream opens each block empty. Clients drop thinking that has no signature, so it gets the
// reply's id for one.
static void write_block(const reply *answer, size_t index, bool is_empty, buffer *out) {
    const reply_part *part = &answer->choices->parts.items[index];
    if (part->kind == PART_TOOL_CALL) {
        buffer_append_text(out, "{\"type\":\"tool_use\",\"id\":");
        reply_write_call_id(answer, answer->choices, index, "toolu_", out);
        buffer_append_text(out, ",\"name\":");
        json_write_text(out, part->name);
        buffer_append_text(out, ",\"input\":");
        write_input(is_empty ? &(reply_part){0} : part, out);
    } else {
        if (part->kind == PART_REASONING)
            buffer_printf(out, "{\"type\":\"thinking\",\"signature\":\"%s\",\"thinking\":",
                          is_empty ? "" : answer->id);
        else
            buffer_append_text(out, "{\"type\":\"text\",\"text\":");
        json_write_string(out, part->text.data, is_empty ? 0 : part->text.length);
    }
    buffer_append_char(out, '}');
}

// Leaves the list of blocks open.
static void write_head(const reply *answer, buffer *out) {
    buffer_printf(out, "{\"id\":\"msg_%s\",\"type\":\"message\",\"role\":\"assistant\",\"model\":",
                  answer->id);
    json_write_text(out, served_name(answer->call));
    buffer_append_text(out, ",\"content\":[");
}

static const char *stop_reason(const reply *answer) {
    const choice *from = answer->choices;
    if (from->finish == BRISK_FINISH_LENGTH)
        return from->generated_tokens < answer->chosen.request.max_tokens
                   ? "model_context_window_exceeded"
                   : "max_tokens";
    if (choice_calls_tools(from))
        return "tool_use";
    return from->finish == BRISK_FINISH_STOP_STRING ? "stop_sequence" : "end_turn";
}

static void write_stop(const reply *answer, buffer *out) {
    const char *reason = stop_reason(answer);
    buffer_printf(out, "\"stop_reason\":\"%s\",\"stop_sequence\":", reason);
    json_write_text(out, strcmp(reason, "stop_sequence") == 0 ? answer->choices->stop_string.data
                                                              : NULL);
}

// Here the prompt's length is the sum of the three counts of input.
static void write_usage(const brisk_usage *usage, buffer *out) {
    buffer_printf(out,
                  ",\"usage\":{\"input_tokens\":%d,\"cache_creation_input_tokens\":0,"
                  "\"cache_read_input_tokens\":%d,\"output_tokens\":%d}",
                  usage->prompt_tokens - usage->cached_tokens, usage->cached_tokens,
                  usage->generated_tokens);
}

static void write_totals(const reply *answer, buffer *out) {
    write_usage(&answer->usage, out);
    reply_write_costs(&answer->usage, 1, out);
    reply_write_warnings(answer, out);
}

void anthropic_write_whole(reply *answer, buffer *out) {
    write_head(answer, out);
    for (size_t i = 0; i < answer->choices->parts.count; i++) {
        json_write_separator(out);
        write_block(answer, i, false, out);
    }
    buffer_append_text(out, "],");
    write_stop(answer, out);
    write_totals(answer, out);
    buffer_append_char(out, '}');
}

// ---- Events ----

static void open_event(const char *type, buffer *out) {
    buffer_printf(out, "event: %s\ndata: {\"type\":\"%s\"", type, type);
}

static void close_event(buffer *out) {
    buffer_append_text(out, "}\n\n");
}

static void open_block_event(const char *type, size_t index, buffer *out) {
    open_event(type, out);
    buffer_printf(out, ",\"index\":%zu", index);
}

// The counts are only known at the end, where message_delta replaces them.
static void write_message_start(const reply *answer, buffer *out) {
    open_event("message_start", out);
    buffer_append_text(out, ",\"message\":");
    write_head(answer, out);
    buffer_append_text(out, "],\"stop_reason\":null,\"stop_sequence\":null");
    write_usage(&(brisk_usage){0}, out);
    buffer_append_char(out, '}');
    close_event(out);
}

static void write_delta(size_t index, const char *kind, const char *key, const char *text,
                        size_t length, buffer *out) {
    open_block_event("content_block_delta", index, out);
    buffer_printf(out, ",\"delta\":{\"type\":\"%s_delta\",\"%s\":", kind, key);
    json_write_string(out, text, length);
    buffer_append_char(out, '}');
    close_event(out);
}

// The input is held until it is known to be an object. Until then, empty deltas show progress.
static void write_input_delta(const part_delta *delta, buffer *out) {
    buffer input = {0};
    if (delta->closes)
        write_input(delta->part, &input);
    write_delta(delta->index, "input_json", "partial_json", input.data, input.length, out);
    out->failed |= input.failed;
    buffer_free(&input);
}

static void write_block_events(const reply *answer, const part_delta *delta, buffer *out) {
    part_kind kind = delta->part->kind;
    if (delta->opens) {
        open_block_event("content_block_start", delta->index, out);
        buffer_append_text(out, ",\"content_block\":");
        write_block(answer, delta->index, true, out);
        close_event(out);
    }
    const char *key = kind == PART_REASONING ? "thinking" : "text";
    if (kind == PART_TOOL_CALL)
        write_input_delta(delta, out);
    else if (delta->length > 0)
        write_delta(delta->index, key, key, delta->text, delta->length, out);
    if (!delta->closes)
        return;
    if (kind == PART_REASONING)
        write_delta(delta->index, "signature", "signature", answer->id, strlen(answer->id), out);
    open_block_event("content_block_stop", delta->index, out);
    close_event(out);
}

void anthropic_write_piece(reply *answer, size_t index, buffer *out) {
    choice *from = &answer->choices[index];
    if (!from->begun)
        write_message_start(answer, out);
    for (part_delta delta; choice_next_delta(from, &delta);)
        write_block_events(answer, &delta, out);
}

void anthropic_write_end(const reply *answer, buffer *out) {
    open_event("message_delta", out);
    buffer_append_text(out, ",\"delta\":{");
    write_stop(answer, out);
    buffer_append_char(out, '}');
    write_totals(answer, out);
    close_event(out);
    open_event("message_stop", out);
    close_event(out);
}
