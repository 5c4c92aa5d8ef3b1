// The HTTP server. Each connection has its own thread, which parses, templates, tokenizes and
// writes for it, so no request waits on another's text work or on a slow client.
#pragma once

#include "base/file.h"

typedef struct server server;

// What keeps a server within its means.
typedef struct server_limits {
    int32_t queue; // requests that are running or waiting
    int32_t connections;
    int64_t body_memory; // in bytes
    float timeout;       // the seconds for which a client may keep the server waiting
} server_limits;

// The strings must outlive the server. Zero is the default for every limit.
typedef struct server_options {
    const char *host;
    int port; // 0 picks a free one
    server_limits limits;
    const char *certificate_file; // NULL for plain HTTP
    const char *private_key_file;

    // With no key and no file, none is required.
    name_list api_keys;
    const char *api_key_file;
    bool public_metrics; // so that /metrics needs none
    name_list origins;   // of other sites' pages that may call the server
    bool allows_credentials;
    name_list hosts; // more names that it answers to
    // Those from which image URLs may be fetched, each HOST or HOST:PORT. With none, no URL is.
    const char *const *image_hosts;
    size_t image_host_count;
} server_options;

// Listens at once, and answers 503 until an engine is attached.
server *server_start(const server_options *options, brisk_error *error);
// engine, and the options that it was opened with, must outlive the server.
bool server_attach(server *service, brisk_engine *engine, const brisk_options *options,
                   brisk_error *error);
const char *server_url(const server *service);
// Refuses new requests, and waits for the open ones to end, for at most this long.
void server_drain(server *service, double seconds);
// Ends open requests with an error, closes every connection and frees the server.
void server_stop(server *service);
