// Server-sent events, and the chunks in them. A chunk counts only if it carries something that the
// model made: a role, a keep-alive or a usage report is no token.
#include "bench/server_reply.h"

#include <json-c/json_tokener.h>

enum { MAX_EVENT_BYTES = 16 << 20 };

// NULL if it is absent or null.
static json_object *member(json_object *object, const char *key) {
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

static json_object *first_item(json_object *array) {
    bool has_one = json_object_is_type(array, json_type_array) && json_object_array_length(array);
    return has_one ? json_object_array_get_idx(array, 0) : NULL;
}

// 0 for anything but a string.
static size_t length_of(json_object *text) {
    return (size_t)json_object_get_string_len(text);
}

static void take_count(json_object *value, int32_t *count) {
    if (json_object_is_type(value, json_type_int) && json_object_get_int(value) >= 0)
        *count = json_object_get_int(value);
}

const char *server_complaint(json_object *value) {
    json_object *inner = member(value, "error");
    json_object *places[] = {member(inner, "message"), inner, member(value, "message"),
                             member(value, "detail")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i])
            return json_object_get_string(places[i]);
    return NULL;
}

static void take_usage(timeline *line, json_object *chunk) {
    json_object *usage = member(chunk, "usage"), *timings = member(chunk, "timings");
    json_object *details = member(usage, "prompt_tokens_details");
    take_count(member(timings, "cache_n"), &line->cached_tokens);
    take_count(member(details, "cached_tokens"), &line->cached_tokens);
    take_count(member(details, "image_tokens"), &line->image_tokens);
    if (timings) // llama-server leaves out a count of 0
        line->drafted_tokens = MAX(line->drafted_tokens, 0);
    take_count(member(timings, "draft_n"), &line->drafted_tokens);
    take_count(member(timings, "draft_n_accepted"), &line->accepted_tokens);
    if (member(timings, "encode_ms")) {
        take_count(member(timings, "encoded_tiles"), &line->encoded_tiles);
        line->encode_seconds = json_object_get_double(member(timings, "encode_ms")) / 1e3;
    }
    take_count(member(usage, "prompt_tokens"), &line->prompt_tokens);
    take_count(member(usage, "completion_tokens"), &line->output_tokens);
}

static bool take_chunk(server_reply *reply, json_object *chunk, double time, brisk_error *error) {
    if (member(chunk, "error"))
        return error_set(error, BRISK_IO_ERROR, "the server failed in mid-reply: %.400s",
                         server_complaint(chunk));
    take_usage(reply->line, chunk);
    json_object *choice = first_item(member(chunk, "choices")), *delta = member(choice, "delta");
    reply->finished |= length_of(member(choice, "finish_reason")) > 0;
    json_object *text = delta ? member(delta, "content") : member(choice, "text");
    size_t length = length_of(text);
    bool has_tokens = length || length_of(member(delta, "reasoning_content")) ||
                      length_of(member(delta, "reasoning")) ||
                      first_item(member(delta, "tool_calls"));
    return !has_tokens ||
           timeline_add(reply->line, time, length ? json_object_get_string(text) : "", length) ||
           error_no_memory(error);
}

static bool take_event(server_reply *reply, double time, brisk_error *error) {
    const char *data = reply->event.length ? reply->event.data : "";
    data += strspn(data, " \n");
    bool taken = true;
    if (strncmp(data, "[DONE]", strlen("[DONE]")) == 0) {
        reply->finished = true;
    } else if (*data) {
        json_object *chunk = json_tokener_parse(data);
        taken = chunk ? take_chunk(reply, chunk, time, error)
                      : error_set(error, BRISK_IO_ERROR,
                                  "the server sent an event that is not JSON: %.200s", data);
        json_object_put(chunk);
    }
    buffer_truncate(&reply->event, 0);
    return taken;
}

static bool take_line(server_reply *reply, double time, brisk_error *error) {
    static const char name[] = "data:";
    buffer *line = &reply->unread;
    size_t length = line->length - (line->length && line->data[line->length - 1] == '\r');
    if (length >= strlen(name) && memcmp(line->data, name, strlen(name)) == 0) {
        reply->has_events = true;
        buffer_append(&reply->event, line->data + strlen(name), length - strlen(name));
        buffer_append_char(&reply->event, '\n');
    }
    buffer_truncate(line, 0);
    if (line->failed || reply->event.failed)
        return error_no_memory(error);
    return length > 0 || take_event(reply, time, error);
}

bool server_reply_feed(server_reply *reply, const char *bytes, size_t size, double time,
                       brisk_error *error) {
    const char *end = bytes + size;
    for (const char *line_end; (line_end = memchr(bytes, '\n', (size_t)(end - bytes)));) {
        buffer_append(&reply->unread, bytes, (size_t)(line_end - bytes));
        if (!take_line(reply, time, error))
            return false;
        bytes = line_end + 1;
    }
    buffer_append(&reply->unread, bytes, (size_t)(end - bytes));
    return reply->unread.length + reply->event.length <= MAX_EVENT_BYTES ||
           error_set(error, BRISK_IO_ERROR, "the server sent an event of over 16 MiB");
}

bool server_reply_end(server_reply *reply, double time, brisk_error *error) {
    if (!server_reply_feed(reply, "\n\n", 2, time, error))
        return false;
    if (!reply->has_events)
        return error_set(error, BRISK_IO_ERROR,
                         "the server did not stream its reply, so its tokens cannot be timed");
    return reply->finished ||
           error_set(error, BRISK_IO_ERROR, "the server's stream ended in mid-reply");
}

void server_reply_free(server_reply *reply) {
    buffer_free(&reply->unread);
    buffer_free(&reply->event);
}
