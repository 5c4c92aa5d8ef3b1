// Starting and stopping: one libmicrohttpd daemon for each listening socket.
#include "server/server.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/net.h"
#include "server/http.h"
#include "server/image_fetch.h"

enum {
    MAX_CONNECTIONS = 4096,
    DESCRIPTORS_PER_CONNECTION = 2, // its socket and its request's bell
    SPARE_DESCRIPTORS = 64,
    IDLE_SECONDS = 600,
    FAREWELL_MS = 2000,
};

struct server {
    http_site site;
    struct MHD_Daemon *daemons[NET_MAX_SOCKETS];
    int daemon_count;
    char url[320];
};

static struct MHD_Daemon *start_daemon(http_site *site, int socket, unsigned connection_limit) {
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, http_on_request, site,
                            MHD_OPTION_LISTEN_SOCKET, socket,
                            MHD_OPTION_NOTIFY_COMPLETED, http_on_completed, site,
                            MHD_OPTION_CONNECTION_LIMIT, connection_limit,
                            MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
                            MHD_OPTION_END);
    // clang-format on
}

static bool start_listening(server *service, const server_options *options, brisk_error *error) {
    char host[256];
    bool bracketed = options->host[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)strcspn(options->host + bracketed, "]"),
             options->host + bracketed);
    net_listener listener;
    if (!net_listen(host, options->port, &listener, error))
        return false;
    snprintf(service->url, sizeof service->url,
             strchr(host, ':') ? "http://[%s]:%d" : "http://%s:%d", host, listener.port);

    size_t descriptors = net_prepare_process();
    descriptors -= MIN(descriptors / 2, SPARE_DESCRIPTORS);
    size_t limit = MIN(descriptors / DESCRIPTORS_PER_CONNECTION, MAX_CONNECTIONS);
    for (int i = 0; i < listener.count; i++) {
        struct MHD_Daemon *daemon = start_daemon(&service->site, listener.sockets[i], limit);
        if (daemon)
            service->daemons[service->daemon_count++] = daemon;
    }
    return service->daemon_count == listener.count ||
           error_set(error, BRISK_IO_ERROR, "cannot start the HTTP server; check 'ulimit -a'");
}

server *server_start(const server_options *options, brisk_error *error) {
    server *service = calloc(1, sizeof *service);
    if (!service) {
        error_no_memory(error);
        return NULL;
    }
    http_site *site = &service->site;
    site->api_key = options->api_key;
    site->image_hosts = options->image_hosts;
    site->image_host_count = options->image_host_count;
    site->started = time(NULL);
    site->stop_alarm = net_bell_open(error);
    site->idle_bell = net_bell_open(error);
    site->figures = metrics_new(error);
    site->wakes = site->figures ? waker_start(site->figures, error) : NULL;
    if (!site->wakes || site->stop_alarm < 0 || site->idle_bell < 0 ||
        !image_fetch_prepare(site, error) || !start_listening(service, options, error)) {
        server_stop(service);
        return NULL;
    }
    return service;
}

bool server_attach(server *service, brisk_engine *engine, const brisk_options *options,
                   brisk_error *error) {
    http_site *site = &service->site;
    brisk_stats stats;
    brisk_engine_stats(engine, &stats, sizeof stats);
    site->slots = slot_table_new(stats.max_running_sequences, error);
    if (!site->slots)
        return false;
    site->model_name = brisk_engine_info(engine)->name;
    if (brisk_engine_info(engine)->task == BRISK_TASK_GENERATE) // it predicts decoding
        site->watch = watch_start(engine, options);
    atomic_store(&site->engine, engine);
    return true;
}

const char *server_url(const server *service) {
    return service->url;
}

void server_stop(server *service) {
    http_site *site = &service->site;
    net_bell_ring(site->stop_alarm);
    // Open requests get a moment to tell their clients why they end.
    double deadline = clock_seconds() + FAREWELL_MS / 1e3;
    while (atomic_load(&site->open_exchanges) > 0 && clock_seconds() < deadline)
        net_wait(-1, site->idle_bell, -1, FAREWELL_MS / 10);
    for (int i = 0; i < service->daemon_count; i++)
        MHD_stop_daemon(service->daemons[i]);
    net_close(site->stop_alarm);
    net_close(site->idle_bell);
    watch_stop(site->watch);
    waker_stop(site->wakes);
    metrics_free(site->figures);
    slot_table_free(site->slots);
    free(service);
}
