// The HTTP server. Each connection has its own thread, which parses, templates, tokenizes and
// writes for it, so no request waits on another's text work or on a slow client.
#pragma once

#include "base/error.h"

typedef struct server server;

// The strings must outlive the server.
typedef struct server_options {
    const char *host;
    int port;            // 0 picks a free one
    const char *api_key; // NULL to require none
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
// Ends open requests with an error, closes every connection and frees the server.
void server_stop(server *service);
