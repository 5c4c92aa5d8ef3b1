// Admitting a request, collecting its body, calling its route and sending the reply.
#include "server/http.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/net.h"
#include "engine/engine.h"
#include "server/json_read.h"
#include "server/routes.h"

enum {
    MAX_BODY_BYTES = 32 << 20,
    // Most clients send the whole body before they read, and would see a reset in place of the
    // refusal. So a refused body is read and thrown away, up to this size.
    MAX_DISCARDED_BYTES = 4 * MAX_BODY_BYTES,
    STREAM_BLOCK_BYTES = 16 << 10,
};

// ---- Replies ----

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

static bool queue_response(exchange *call, struct MHD_Response *response, const char *type) {
    if (!response)
        return false;
    if (call->status == 0)
        call->status = MHD_HTTP_OK;
    metrics_count_response(call->site->figures, call->status);
    MHD_add_response_header(response, "Content-Type", type);
    if (call->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (call->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", call->route->method);
    call->replied = MHD_queue_response(call->connection, call->status, response) == MHD_YES;
    MHD_destroy_response(response);
    return true;
}

bool http_reply(exchange *call, const char *type, buffer *body, brisk_error *error) {
    struct MHD_Response *response =
        body->failed
            ? NULL
            : MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
    buffer_free(body);
    return queue_response(call, response, type) || error_no_memory(error);
}

bool http_reply_json(exchange *call, buffer *json, brisk_error *error) {
    return http_reply(call, "application/json", json, error);
}

static ssize_t read_source(void *state, uint64_t position, char *out, size_t room) {
    (void)position;
    exchange *call = state;
    if (call->outgoing_sent == call->outgoing.length && call->flow == HTTP_MORE) {
        buffer_truncate(&call->outgoing, 0);
        call->outgoing_sent = 0;
        call->flow = call->source.fill(call->source.state, &call->outgoing);
    }
    if (call->flow == HTTP_ABORT || call->outgoing.failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t length = MIN(room, call->outgoing.length - call->outgoing_sent);
    if (length == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(out, call->outgoing.data + call->outgoing_sent, length);
    call->outgoing_sent += length;
    return (ssize_t)length;
}

bool http_reply_events(exchange *call, http_source source, brisk_error *error) {
    call->source = source;
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, read_source, call, NULL);
    if (response) {
        MHD_add_response_header(response, "Cache-Control", "no-cache");
        MHD_add_response_header(response, "X-Accel-Buffering", "no"); // or nginx holds events back
    }
    return queue_response(call, response, "text/event-stream; charset=utf-8") ||
           error_no_memory(error);
}

static void send_refusal(exchange *call) {
    buffer json = {0};
    route_error_writer(call->route)(&json, call->status, &call->refusal);
    http_reply_json(call, &json, NULL);
}

// ---- Admission ----

// NULL if there is none.
static const char *header(const exchange *call, const char *name) {
    return MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, name);
}

bool http_query_flag(const exchange *call, const char *name) {
    const char *value = MHD_lookup_connection_value(call->connection, MHD_GET_ARGUMENT_KIND, name);
    return value && *value && strcmp(value, "0") != 0 && strcasecmp(value, "false") != 0;
}

// Comparing digests takes the same time wherever, and in whatever length, the keys differ.
static bool is_key(const char *given, const char *key) {
    unsigned char digests[2][SHA256_DIGEST_LENGTH];
    return given && SHA256((const unsigned char *)given, strlen(given), digests[0]) &&
           SHA256((const unsigned char *)key, strlen(key), digests[1]) &&
           CRYPTO_memcmp(digests[0], digests[1], SHA256_DIGEST_LENGTH) == 0;
}

// NULL if there is none.
static const char *bearer_token(const exchange *call) {
    static const char scheme[] = "Bearer ";
    const char *given = header(call, "Authorization");
    if (!given || strncasecmp(given, scheme, strlen(scheme)) != 0)
        return NULL;
    given += strlen(scheme);
    return given + strspn(given, " ");
}

// Anthropic's clients use a header of their own, and may fill both.
static bool has_key(const exchange *call) {
    const char *key = call->site->api_key;
    return is_key(bearer_token(call), key) || is_key(header(call, "x-api-key"), key);
}

static uint64_t declared_length(const exchange *call) {
    const char *length = header(call, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

static void refuse_size(exchange *call) {
    call->status = STATUS_TOO_LARGE;
    error_field(&call->refusal, "", "the request body is over the limit of %d MiB",
                MAX_BODY_BYTES >> 20);
    buffer_free(&call->body);
}

// Sets call->status if the headers are reason enough to refuse.
static void check_headers(exchange *call, const char *method, const char *path) {
    const route *found = call->route;
    brisk_error *why = &call->refusal;
    if (call->site->api_key && !(found && found->needs_no_key) && !has_key(call)) {
        call->status = MHD_HTTP_UNAUTHORIZED;
        error_field(why, "", "missing or wrong API key; send 'Authorization: Bearer KEY'");
    } else if (!found) {
        call->status = MHD_HTTP_NOT_FOUND;
        error_field(why, "", "there is no route %.16s %.200s; try POST /v1/chat/completions",
                    method, path);
    } else if (!route_takes(found, method)) {
        call->status = MHD_HTTP_METHOD_NOT_ALLOWED;
        error_field(why, "", "%s takes %s, not %.16s", found->path, found->method, method);
    } else if (!call->engine && !found->needs_no_model) {
        call->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        error_field(why, "", "Loading model");
    } else if (declared_length(call) > MAX_BODY_BYTES) {
        refuse_size(call);
    }
}

static exchange *exchange_open(http_site *site, struct MHD_Connection *connection,
                               const char *method, const char *path) {
    exchange *call = calloc(1, sizeof *call);
    if (!call)
        return NULL;
    atomic_fetch_add(&site->open_exchanges, 1);
    call->site = site;
    call->engine = atomic_load(&site->engine);
    call->path = path;
    call->connection = connection;
    call->socket =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    call->route = route_find(method, path);
    check_headers(call, method, path);
    return call;
}

// ---- The exchange ----

// Returns false to drop the connection.
static bool receive(exchange *call, const char *bytes, size_t length) {
    call->received += length;
    if (call->status == 0 && call->received > MAX_BODY_BYTES)
        refuse_size(call);
    if (call->status == 0)
        buffer_append(&call->body, bytes, length);
    return call->received <= MAX_DISCARDED_BYTES;
}

static bool handle(exchange *call, brisk_error *error) {
    call->arrived = clock_seconds();
    if (call->route->generates && !engine_does(call->engine, BRISK_TASK_GENERATE, error))
        return false;
    if (strcmp(call->route->method, "POST") == 0) {
        call->json = json_parse_body(&call->body, error);
        if (!call->json)
            return false;
    }
    buffer_free(&call->body);
    return call->route->handle(call, error);
}

enum MHD_Result http_on_request(void *site, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *upload,
                                size_t *upload_size, void **state) {
    (void)version;
    exchange *call = *state;
    if (!call) {
        call = *state = exchange_open(site, connection, method, path);
        if (!call)
            return MHD_NO;
        bool client_waits = header(call, "Expect") != NULL;
        if (call->status == 0 || (!client_waits && declared_length(call) <= MAX_DISCARDED_BYTES))
            return MHD_YES;
    } else if (*upload_size > 0) {
        size_t length = *upload_size;
        *upload_size = 0;
        return receive(call, upload, length) ? MHD_YES : MHD_NO;
    }
    bool refused = call->status == 0 && !handle(call, &call->refusal);
    if (refused && call->status < MHD_HTTP_BAD_REQUEST) // unless the route chose its own
        call->status = http_status_of(&call->refusal);
    if (call->status >= MHD_HTTP_BAD_REQUEST)
        send_refusal(call);
    return call->replied ? MHD_YES : MHD_NO;
}

// Paths and error messages can quote what a user sent, so only the route and the field are named.
static void log_exchange(const exchange *call) {
    const route *found = call->route;
    const char *name = found ? found->path : "(unknown route)";
    const brisk_error *why = &call->refusal;
    const char *note = call->note.data;
    if (call->status == 0)
        log_info("%s: %s", name, note ? note : "the client left");
    else if (note)
        log_info("%s %u: %s", name, call->status, note);
    else if (why->status == BRISK_CONTEXT_EXCEEDED)
        log_info("%s %u: %d prompt tokens, but a context of %d; -c sets a larger one", name,
                 call->status, why->prompt_tokens, why->context_tokens);
    else if (*why->field)
        log_info("%s %u: bad %s", name, call->status, why->field);
    else if (call->status == MHD_HTTP_OK || (found && found->needs_no_key))
        log_debug("%s %u", name, call->status); // these are polled
    else
        log_info("%s %u: %s", name, call->status, MHD_get_reason_phrase_for(call->status));
}

void http_on_completed(void *site, struct MHD_Connection *connection, void **state,
                       enum MHD_RequestTerminationCode reason) {
    (void)connection;
    (void)reason;
    exchange *call = *state;
    if (!call)
        return;
    if (call->source.close)
        call->source.close(call->source.state);
    log_exchange(call);
    json_object_put(call->json);
    buffer_free(&call->body);
    buffer_free(&call->note);
    buffer_free(&call->outgoing);
    free(call);
    *state = NULL;
    http_site *shared = site;
    if (atomic_fetch_sub(&shared->open_exchanges, 1) == 1)
        net_bell_ring(shared->idle_bell);
}
