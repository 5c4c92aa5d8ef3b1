// Sending replies, whole or streamed.
#include "server/http.h"

#include <strings.h>

#include "server/admission.h"
#include "server/routes.h"

enum {
    BLOCK_BYTES = 16 << 10,
    // A longer reply goes block by block, which shows whether the client is still reading.
    MAX_COPIED_BYTES = 1 << 20,
};

const char *http_header(const exchange *call, const char *name) {
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

bool http_query_flag(const exchange *call, const char *name) {
    const char *value = MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
    return value && *value && strcmp(value, "0") != 0 && strcasecmp(value, "false") != 0;
}

unsigned http_status_of(const brisk_error *error) {
    switch (error->status) {
    case BRISK_INVALID_ARGUMENT:
    case BRISK_CONTEXT_EXCEEDED:
    case BRISK_BAD_MODEL: // such as a chat request to a model with no template
        return MHD_HTTP_BAD_REQUEST;
    case BRISK_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case BRISK_OUT_OF_MEMORY:
    case BRISK_CANCELLED:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

// ---- Headers ----

typedef struct header_line {
    const char *name;
    const char *value; // NULL to leave it out
} header_line;

static bool add_lines(struct MHD_Response *response, const header_line *lines, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (lines[i].value &&
            MHD_add_response_header(response, lines[i].name, lines[i].value) != MHD_YES)
            return false;
    return true;
}

// libmicrohttpd sends no value that is empty or has such characters.
static const char *echo_of(const char *value) {
    return value && *value && !strpbrk(value, "\t\r\n") ? value : NULL;
}

static bool add_cors_headers(const exchange *call, struct MHD_Response *response) {
    const header_line always[] = {
        {"Access-Control-Allow-Origin", echo_of(call->origin)},
        {"Access-Control-Allow-Credentials", call->site->pages.allows_credentials ? "true" : NULL},
        {"Access-Control-Expose-Headers", "Retry-After"},
    };
    const header_line preflight[] = {
        {"Access-Control-Allow-Methods", "GET, POST"},
        {"Access-Control-Allow-Headers",
         echo_of(http_header(call, "Access-Control-Request-Headers"))},
        {"Access-Control-Allow-Private-Network", "true"},
        {"Access-Control-Max-Age", "600"},
    };
    return add_lines(response, always, COUNT_OF(always)) &&
           (call->route != &preflight_route || add_lines(response, preflight, COUNT_OF(preflight)));
}

static bool add_headers(const exchange *call, struct MHD_Response *response, const char *type) {
    unsigned status = call->status;
    bool is_busy = status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE;
    bool is_last = atomic_load(&call->site->draining) || !client_has_place(call->peer);
    bool is_page = type && strncmp(type, "text/html", strlen("text/html")) == 0;
    bool is_stream = status == MHD_HTTP_OK && call->source.fill;
    const header_line lines[] = {
        {"Content-Type", type},
        {"X-Content-Type-Options", "nosniff"},
        // The rest of the page's policy is in its HTML, where browsers ignore this part.
        {"Content-Security-Policy", is_page ? "frame-ancestors 'none'" : NULL},
        {"Cache-Control", is_stream ? "no-cache" : NULL},
        {"X-Accel-Buffering", is_stream ? "no" : NULL}, // or nginx holds events back
        {"WWW-Authenticate", status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
        {"Allow", status == MHD_HTTP_METHOD_NOT_ALLOWED ? call->route->method : NULL},
        {"Retry-After", is_busy ? "1" : NULL},
        {"Connection", is_last ? "close" : NULL},
        {"Vary", call->site->pages.origins.count > 0 ? "Origin" : NULL},
    };
    return add_lines(response, lines, COUNT_OF(lines)) &&
           (!call->origin || add_cors_headers(call, response));
}

// ---- Replies ----

static bool queue_response(exchange *call, struct MHD_Response *response, const char *type,
                           brisk_error *error) {
    if (!response)
        return error_no_memory(error);
    if (call->status == 0)
        call->status = MHD_HTTP_OK;
    bool is_ready = add_headers(call, response, type);
    if (is_ready) {
        metrics_count_response(call->site->figures, call->status);
        call->replied = MHD_queue_response(call->connection, call->status, response) == MHD_YES;
    }
    MHD_destroy_response(response);
    return is_ready || error_no_memory(error);
}

// It is called when the last block has gone to the system, so the client has been reading.
static ssize_t read_source(void *state, uint64_t position, char *out, size_t room) {
    (void)position;
    exchange *call = state;
    if (call->outgoing_sent == call->outgoing.length && call->flow == HTTP_MORE) {
        buffer_truncate(&call->outgoing, 0);
        call->outgoing_sent = 0;
        client_excuse(call->peer);
        call->flow = call->source.fill(call->source.state, &call->outgoing);
        if (call->flow != HTTP_MORE)
            admission_leave_queue(call);
    }
    client_expect(call->peer);
    if (call->flow == HTTP_ABORT || call->outgoing.failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t length = MIN(room, call->outgoing.length - call->outgoing_sent);
    if (length == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(out, call->outgoing.data + call->outgoing_sent, length);
    call->outgoing_sent += length;
    return (ssize_t)length;
}

static struct MHD_Response *whole_response(exchange *call, buffer *body) {
    if (body->length <= MAX_COPIED_BYTES)
        return MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
    call->outgoing = *body;
    call->flow = HTTP_END;
    *body = (buffer){0};
    return MHD_create_response_from_callback(call->outgoing.length, BLOCK_BYTES, read_source, call,
                                             NULL);
}

bool http_reply(exchange *call, const char *type, buffer *body, brisk_error *error) {
    struct MHD_Response *response = body->failed ? NULL : whole_response(call, body);
    buffer_free(body);
    return queue_response(call, response, type, error);
}

bool http_reply_json(exchange *call, buffer *json, brisk_error *error) {
    return http_reply(call, "application/json", json, error);
}

bool http_reply_events(exchange *call, http_source source, brisk_error *error) {
    call->source = source;
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_source, call, NULL);
    return queue_response(call, response, "text/event-stream; charset=utf-8", error);
}
