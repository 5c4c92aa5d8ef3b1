#include "server/admission.h"

#include <inttypes.h>

#include "server/routes.h"

enum {
    // Not charged, so that large bodies cannot keep ordinary requests out.
    FREE_BYTES = 64 << 10,
    // What json-c allocates, at most, for a value that takes a byte or two in the text.
    OBJECT_BYTES = 800,
    ARRAY_BYTES = 400,
    VALUE_BYTES = 160,
};

// The reason is in call->refusal. It quotes nothing that the client sent, so it is logged too.
static bool refuse(exchange *call, unsigned status, refusal_kind kind) {
    call->status = status;
    buffer_append_text(&call->note, call->refusal.message);
    metrics_count_refusal(call->site->figures, kind);
    return false;
}

static bool refuse_size(exchange *call) {
    error_field(&call->refusal, "", "the request body is over the limit of %d MiB",
                MAX_BODY_BYTES >> 20);
    return refuse(call, STATUS_TOO_LARGE, REFUSAL_SIZE);
}

// ---- The queue ----

static bool needs_queue(const exchange *call) {
    return route_takes(call->route, "POST");
}

static bool refuse_queue(exchange *call) {
    error_field(&call->refusal, "",
                "the server is busy with %" PRId64 " requests, its --max-queue; try again shortly",
                call->site->queue.limit);
    return refuse(call, MHD_HTTP_TOO_MANY_REQUESTS, REFUSAL_QUEUE);
}

bool admission_join_queue(exchange *call) {
    if (!needs_queue(call))
        return true;
    call->is_queued = quota_take(&call->site->queue, 1);
    return call->is_queued || refuse_queue(call);
}

void admission_leave_queue(exchange *call) {
    if (call->is_queued)
        quota_adjust(&call->site->queue, -1);
    call->is_queued = false;
}

// ---- Memory ----

// Counting inside strings too overestimates.
static size_t weight_of(const char *bytes, size_t length) {
    size_t objects = 0, arrays = 0, commas = 0;
    for (size_t i = 0; i < length; i++) {
        objects += bytes[i] == '{';
        arrays += bytes[i] == '[';
        commas += bytes[i] == ',';
    }
    return length + objects * OBJECT_BYTES + arrays * ARRAY_BYTES + commas * VALUE_BYTES;
}

// No request counts for more than half, so that whatever is refused can get in later.
static size_t charge_for(const exchange *call) {
    size_t most = (size_t)call->site->body_memory.limit / 2;
    return call->weight > FREE_BYTES ? MIN(call->weight - FREE_BYTES, most) : 0;
}

bool admission_take_bytes(exchange *call, const char *bytes, size_t length) {
    if (call->received > MAX_BODY_BYTES)
        return refuse_size(call);
    call->weight += weight_of(bytes, length);
    size_t more = charge_for(call) - call->charged;
    if (more == 0 || quota_take(&call->site->body_memory, (int64_t)more)) {
        call->charged += more;
        return true;
    }
    error_field(&call->refusal, "",
                "other large requests fill the server's --max-body-memory; try again shortly");
    return refuse(call, MHD_HTTP_TOO_MANY_REQUESTS, REFUSAL_MEMORY);
}

void admission_hold_only(exchange *call, size_t bytes) {
    call->weight = bytes;
    size_t charge = charge_for(call);
    quota_adjust(&call->site->body_memory, (int64_t)charge - (int64_t)call->charged);
    call->charged = charge;
}

// ---- Headers ----

static bool check_load(exchange *call) {
    http_site *site = call->site;
    if (atomic_load(&site->draining)) {
        error_set(&call->refusal, BRISK_CANCELLED, "the server is stopping");
        return refuse(call, MHD_HTTP_SERVICE_UNAVAILABLE, REFUSAL_STOPPING);
    }
    if (!client_has_place(call->peer)) {
        error_field(&call->refusal, "",
                    "the server has %" PRId64 " connections, its --max-connections; try again "
                    "shortly",
                    site->connections.limit);
        return refuse(call, MHD_HTTP_TOO_MANY_REQUESTS, REFUSAL_CONNECTIONS);
    }
    return !needs_queue(call) || !quota_is_spent(&site->queue) || refuse_queue(call);
}

bool admission_check_headers(exchange *call, size_t header_bytes, uint64_t declared_length) {
    if (header_bytes > MAX_HEADER_BYTES) {
        error_field(&call->refusal, "", "the request's headers are over the limit of %d KiB",
                    MAX_HEADER_BYTES >> 10);
        return refuse(call, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, REFUSAL_SIZE);
    }
    if (declared_length > MAX_BODY_BYTES)
        return refuse_size(call);
    return call->route->ignores_load || check_load(call);
}
