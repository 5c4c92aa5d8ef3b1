#include "server/exchange.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/net.h"
#include "engine/engine.h"
#include "server/access.h"
#include "server/admission.h"
#include "server/json_read.h"
#include "server/routes.h"

// Most clients send the whole body before they read, and would see a reset in place of the refusal.
// So a refused body is read and thrown away, up to this size.
enum { MAX_DISCARDED_BYTES = 4 * MAX_BODY_BYTES };

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

void exchange_on_connection(void *site, struct MHD_Connection *connection, void **peer,
                            enum MHD_ConnectionNotificationCode event) {
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        client_close(*peer);
        *peer = NULL;
        return;
    }
    *peer = client_open(((http_site *)site)->clients, socket_of(connection));
    if (!*peer) // nothing else would ever end it
        net_hang_up(socket_of(connection));
}

// ---- Headers ----

static uint64_t declared_length(const exchange *call) {
    const char *length = http_header(call, "Content-Length");
    return length ? strtoull(length, NULL, 10) : 0;
}

static size_t header_bytes(const exchange *call) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    return info ? info->header_size : 0;
}

static bool check_route(exchange *call, const char *method) {
    const route *found = call->route;
    brisk_error *why = &call->refusal;
    if (!found) {
        call->status = MHD_HTTP_NOT_FOUND;
        error_field(why, "", "there is no route %.16s %.200s; try POST /v1/chat/completions",
                    method, call->path);
    } else if (!route_takes(found, method)) {
        call->status = MHD_HTTP_METHOD_NOT_ALLOWED;
        error_field(why, "", "%s takes %s, not %.16s", found->path, found->method, method);
    } else if (!call->engine && !found->needs_no_model) {
        call->status = MHD_HTTP_SERVICE_UNAVAILABLE;
        error_field(why, "", "Loading model");
    }
    return call->status == 0;
}

static void set_open(exchange *call, bool is_open) {
    int change = is_open - call->is_open;
    call->is_open = is_open;
    if (change != 0 && atomic_fetch_add(&call->site->open_exchanges, change) + change == 0)
        net_bell_ring(call->site->idle_bell);
}

// Sets call->status if the headers are reason enough to refuse.
static void check_headers(exchange *call, const char *method) {
    if (!access_check(call, method) || !check_route(call, method))
        return;
    set_open(call, true); // first, so that a drain either refuses it or waits for it
    if (!admission_check_headers(call, header_bytes(call), declared_length(call)))
        set_open(call, false);
}

static exchange *exchange_open(http_site *site, struct MHD_Connection *connection,
                               const char *method, const char *path) {
    client *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    exchange *call = peer ? calloc(1, sizeof *call) : NULL;
    if (!call)
        return NULL;
    call->site = site;
    call->engine = atomic_load(&site->engine);
    call->path = path;
    call->connection = connection;
    call->peer = peer;
    call->socket = socket_of(connection);
    bool is_preflight =
        route_takes(&preflight_route, method) && http_header(call, "Access-Control-Request-Method");
    call->route = is_preflight ? &preflight_route : route_find(method, path);
    client_take_place(peer);
    client_expect(peer);
    check_headers(call, method);
    return call;
}

// ---- The body and the reply ----

// Only a POST's body is kept, so a caller with no key can take no memory. Returns false to drop the
// connection.
static bool receive(exchange *call, const char *bytes, size_t length) {
    client_credit(call->peer, length);
    call->received += length;
    bool is_wanted = call->status == 0 && route_takes(call->route, "POST");
    if (is_wanted && admission_take_bytes(call, bytes, length)) {
        buffer_append(&call->body, bytes, length);
    } else {
        buffer_free(&call->body);
        admission_hold_only(call, 0);
    }
    return call->received <= MAX_DISCARDED_BYTES;
}

static bool handle(exchange *call, brisk_error *error) {
    call->arrived = clock_seconds();
    if (call->route->generates && !engine_does(call->engine, BRISK_TASK_GENERATE, error))
        return false;
    if (route_takes(call->route, "POST")) {
        call->json = json_parse_body(&call->body, error);
        if (!call->json)
            return false;
    }
    buffer_free(&call->body);
    return call->route->handle(call, error);
}

// Lets go of all but what is still to be sent.
static void end_work(exchange *call) {
    json_object_put(call->json);
    call->json = NULL;
    buffer_free(&call->body);
    admission_hold_only(call, call->outgoing.length);
    admission_leave_queue(call);
}

static void send_refusal(exchange *call) {
    buffer json = {0};
    route_error_writer(call->route)(&json, call->status, &call->refusal);
    http_reply_json(call, &json, NULL);
}

static void respond(exchange *call) {
    client_excuse(call->peer);
    bool failed = call->status == 0 && admission_join_queue(call) && !handle(call, &call->refusal);
    if (failed && call->status < MHD_HTTP_BAD_REQUEST) // unless the route chose its own
        call->status = http_status_of(&call->refusal);
    if (call->status >= MHD_HTTP_BAD_REQUEST)
        send_refusal(call);
    if (!call->source.fill)
        end_work(call);
    client_expect(call->peer);
}

enum MHD_Result exchange_on_request(void *site, struct MHD_Connection *connection, const char *path,
                                    const char *method, const char *version, const char *upload,
                                    size_t *upload_size, void **state) {
    (void)version;
    exchange *call = *state;
    if (!call) {
        call = *state = exchange_open(site, connection, method, path);
        if (!call)
            return MHD_NO;
        bool client_waits = http_header(call, "Expect") != NULL;
        if (call->status == 0 || (!client_waits && declared_length(call) <= MAX_DISCARDED_BYTES))
            return MHD_YES;
    } else if (*upload_size > 0) {
        size_t length = *upload_size;
        *upload_size = 0;
        return receive(call, upload, length) ? MHD_YES : MHD_NO;
    }
    respond(call);
    return call->replied ? MHD_YES : MHD_NO;
}

// ---- The end ----

// Paths, error messages and the keys inside a field can all be what a user wrote. So only the route
// and the outermost field are named.
static void log_exchange(const exchange *call) {
    const route *found = call->route;
    const char *name = found ? found->path : "(unknown route)";
    const brisk_error *why = &call->refusal;
    const char *note = call->note.data;
    if (client_timed_out(call->peer))
        log_info("%s: the client kept the server waiting past --timeout%s%s", name,
                 note ? "; " : "", note ? note : "");
    else if (call->status == 0)
        log_info("%s: %s", name, note ? note : "the client left");
    else if (note)
        log_info("%s %u: %s", name, call->status, note);
    else if (why->status == BRISK_CONTEXT_EXCEEDED)
        log_info("%s %u: %d prompt tokens, but a context of %d; -c sets a larger one", name,
                 call->status, why->prompt_tokens, why->context_tokens);
    else if (*why->field)
        log_info("%s %u: bad %.*s", name, call->status, (int)strcspn(why->field, "."), why->field);
    else if (call->status == MHD_HTTP_OK || (found && found->needs_no_key))
        log_debug("%s %u", name, call->status); // these are polled
    else
        log_info("%s %u: %s", name, call->status, MHD_get_reason_phrase_for(call->status));
}

void exchange_on_completed(void *site, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode reason) {
    (void)site, (void)connection, (void)reason;
    exchange *call = *state;
    if (!call)
        return;
    if (call->source.close)
        call->source.close(call->source.state);
    buffer_free(&call->outgoing);
    end_work(call);
    if (client_timed_out(call->peer))
        metrics_count_refusal(call->site->figures, REFUSAL_TIMEOUT);
    log_exchange(call);
    client_expect(call->peer);
    set_open(call, false);
    buffer_free(&call->note);
    free(call);
    *state = NULL;
}
