// One HTTP exchange, from its headers to its log line. It belongs to its connection's thread.
#pragma once

#include <json-c/json_object.h>
#include <microhttpd.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/error.h"
#include "doctor/watch.h"
#include "server/connections.h"
#include "server/keys.h"
#include "server/metrics.h"
#include "server/origins.h"
#include "server/slots.h"
#include "server/waker.h"

enum { STATUS_TOO_LARGE = 413 }; // libmicrohttpd's name for it differs between versions

// What all connections share.
typedef struct http_site {
    _Atomic(brisk_engine *) engine; // NULL while the model loads
    const char *model_name;         // set before engine is
    slot_table *slots;              // likewise
    speed_watch *watch;             // likewise
    bool public_metrics;
    key_ring keys; // none is asked for if it is empty
    origin_rules pages;
    const char *const *image_hosts;
    size_t image_host_count;
    metrics *figures;
    waker *wakes;
    int64_t started;
    int stop_alarm;            // rings when the server stops
    int idle_bell;             // rings when the last open exchange ends
    atomic_int open_exchanges; // those that got past their headers
    atomic_bool draining;

    connection_table *clients;
    quota connections;
    quota queue;       // requests that are running or waiting
    quota body_memory; // in bytes
} http_site;

typedef enum http_flow { HTTP_MORE, HTTP_END, HTTP_ABORT } http_flow;

// The source of a streamed body. fill may block, and appends at least a byte if it says HTTP_MORE.
typedef struct http_source {
    http_flow (*fill)(void *state, buffer *out);
    void (*close)(void *state);
    void *state;
} http_source;

typedef struct exchange {
    http_site *site;
    brisk_engine *engine;
    const char *path;
    json_object *json; // a POST's body, which is an object
    int socket;
    double arrived; // when the body was all in
    buffer note;    // for the log line: counts, never content
    const struct route *route;

    // The rest is not for handlers.
    struct MHD_Connection *connection;
    client *peer;
    const char *origin;  // of another site's page that is allowed to read the reply
    bool is_open;        // it counts in open_exchanges
    bool is_queued;      // it holds a place in the queue
    size_t weight;       // the memory that its body, or its reply, may take
    size_t charged;      // the part of that which counts in body_memory
    unsigned status;     // 0 until it is known
    brisk_error refusal; // why, when status is an error's
    bool replied;
    size_t received; // bytes of body, those thrown away included
    buffer body;
    http_source source;
    buffer outgoing;
    size_t outgoing_sent;
    http_flow flow;
} exchange;

// A handler that succeeds calls one of these, unless the client has gone. They take what is given.
bool http_reply(exchange *call, const char *type, buffer *body, brisk_error *error);
bool http_reply_json(exchange *call, buffer *json, brisk_error *error);
bool http_reply_events(exchange *call, http_source source, brisk_error *error);
unsigned http_status_of(const brisk_error *error);
// Whether the URL has ?name=VALUE, with a value other than 0 or false.
bool http_query_flag(const exchange *call, const char *name);

// NULL if there is none.
const char *http_header(const exchange *call, const char *name);
