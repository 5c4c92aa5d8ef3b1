// Starting and stopping: one libmicrohttpd daemon for each listening socket.
#include "server/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/net.h"
#include "server/admission.h"
#include "server/exchange.h"
#include "server/image_fetch.h"
#include "server/tls.h"

enum {
    DEFAULT_QUEUE = 1024,
    DEFAULT_CONNECTIONS = 4096,
    DEFAULT_BODY_MEMORY = 1 << 30,
    DEFAULT_TIMEOUT_SECONDS = 600,
    MAX_SURPLUS_CONNECTIONS = 1024, // accepted past the limit, so as to be told of it
    DESCRIPTORS_PER_CONNECTION = 2, // its socket and its request's bell
    SPARE_DESCRIPTORS = 64,
    // For the request's headers, a copy of its cookies, and the reply's headers.
    CONNECTION_MEMORY = 2 * MAX_HEADER_BYTES + (4 << 10),
    FAREWELL_SECONDS = 2,
};

struct server {
    http_site site;
    tls_identity identity;
    size_t surplus_connections;
    struct MHD_Daemon *daemons[NET_MAX_SOCKETS];
    int daemon_count;
    char url[320];
};

// ---- Starting ----

static bool set_access(http_site *site, const server_options *options, brisk_error *error) {
    for (size_t i = 0; i < options->api_keys.count; i++)
        if (!keys_add(&site->keys, options->api_keys.names[i], error))
            return false;
    if (options->api_key_file && !keys_add_file(&site->keys, options->api_key_file, error))
        return error_prefix(error, "--api-key-file");
    if (site->keys.count > 1) // which shows a comma that was meant as part of a key
        log_info("any of %zu API keys is accepted", site->keys.count);
    for (size_t i = 0; i < options->origins.count; i++)
        if (!origins_allow(&site->pages, options->origins.names[i], error))
            return error_prefix(error, "--cors-origins");
    for (size_t i = 0; i < options->hosts.count; i++)
        if (!origins_allow_host(&site->pages, options->hosts.names[i], error))
            return error_prefix(error, "--allowed-hosts");
    site->public_metrics = options->public_metrics;
    site->pages.allows_credentials = options->allows_credentials;
    site->image_hosts = options->image_hosts;
    site->image_host_count = options->image_host_count;
    return image_fetch_prepare(site, error);
}

static bool set_limits(server *service, const server_limits *asked, brisk_error *error) {
    size_t descriptors = net_prepare_process();
    descriptors -= MIN(descriptors / 2, SPARE_DESCRIPTORS);
    service->surplus_connections = MIN(descriptors / 8, MAX_SURPLUS_CONNECTIONS);
    size_t possible = (descriptors - service->surplus_connections) / DESCRIPTORS_PER_CONNECTION;
    size_t wanted = asked->connections ? (size_t)asked->connections : DEFAULT_CONNECTIONS;
    if (asked->connections && possible < wanted)
        log_warning("the limit on open files allows only %zu connections; see 'ulimit -Hn'",
                    possible);

    http_site *site = &service->site;
    site->connections.limit = (int64_t)MIN(wanted, possible);
    site->queue.limit = asked->queue ? asked->queue : DEFAULT_QUEUE;
    site->body_memory.limit = asked->body_memory ? asked->body_memory : DEFAULT_BODY_MEMORY;
    double timeout = asked->timeout > 0 ? asked->timeout : (double)DEFAULT_TIMEOUT_SECONDS;
    site->clients = connections_start(&site->connections, timeout, error);
    return site->clients != NULL;
}

static struct MHD_Daemon *start_daemon(server *service, int socket) {
    http_site *site = &service->site;
    const tls_identity *identity = &service->identity;
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, identity->certificates},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, identity->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };
    struct MHD_OptionItem plain[] = {{MHD_OPTION_END}};
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                     (identity->key ? MHD_USE_TLS : 0);
    size_t most = (size_t)site->connections.limit + service->surplus_connections;
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, exchange_on_request, site,
                            MHD_OPTION_LISTEN_SOCKET, socket,
                            MHD_OPTION_NOTIFY_CONNECTION, exchange_on_connection, site,
                            MHD_OPTION_NOTIFY_COMPLETED, exchange_on_completed, site,
                            MHD_OPTION_CONNECTION_LIMIT, (unsigned)most,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
                            MHD_OPTION_ARRAY, identity->key ? tls : plain,
                            MHD_OPTION_END);
    // clang-format on
}

static bool start_daemons(server *service, const net_listener *listener, brisk_error *error) {
    for (int i = 0; i < listener->count; i++) {
        struct MHD_Daemon *daemon = start_daemon(service, listener->sockets[i]);
        if (daemon)
            service->daemons[service->daemon_count++] = daemon;
    }
    return service->daemon_count == listener->count ||
           error_set(error, BRISK_IO_ERROR, "cannot start the HTTP server; %s",
                     service->identity.key ? "GnuTLS may not take this certificate or key"
                                           : "check 'ulimit -a'");
}

static bool start_listening(server *service, const server_options *options, brisk_error *error) {
    char host[256];
    bool bracketed = options->host[0] == '[';
    snprintf(host, sizeof host, "%.*s", (int)strcspn(options->host + bracketed, "]"),
             options->host + bracketed);
    http_site *site = &service->site;
    net_listener listener;
    if (!name_list_add(&site->pages.hosts, host, error) ||
        !net_listen(host, options->port, &listener, error))
        return false;
    snprintf(service->url, sizeof service->url, strchr(host, ':') ? "%s://[%s]:%d" : "%s://%s:%d",
             service->identity.key ? "https" : "http", host, listener.port);
    // Beyond loopback, the server has names that it cannot know.
    site->pages.checks_hosts = !listener.is_exposed || options->hosts.count > 0;
    if (listener.is_exposed && site->keys.count == 0)
        log_warning("listening on %s with no API key, so anyone who can reach this machine can use "
                    "the model; set one with --api-key-file or --api-key",
                    host);
    return start_daemons(service, &listener, error);
}

server *server_start(const server_options *options, brisk_error *error) {
    server *service = calloc(1, sizeof *service);
    if (!service) {
        error_no_memory(error);
        return NULL;
    }
    http_site *site = &service->site;
    site->started = time(NULL);
    site->stop_alarm = net_bell_open(error);
    site->idle_bell = net_bell_open(error);
    site->figures = metrics_new(error);
    site->wakes = site->figures ? waker_start(site->figures, error) : NULL;
    if (!site->wakes || site->stop_alarm < 0 || site->idle_bell < 0 ||
        !set_access(site, options, error) || !set_limits(service, &options->limits, error) ||
        !tls_load(options->certificate_file, options->private_key_file, &service->identity,
                  error) ||
        !start_listening(service, options, error)) {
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

// ---- Stopping ----

static void await_exchanges(const http_site *site, double seconds) {
    double deadline = clock_seconds() + seconds;
    while (atomic_load(&site->open_exchanges) > 0 && seconds > 0) {
        net_wait(-1, site->idle_bell, -1, 1 + (int)(seconds * 1e3));
        seconds = deadline - clock_seconds();
    }
}

void server_drain(server *service, double seconds) {
    http_site *site = &service->site;
    atomic_store(&site->draining, true);
    int open = atomic_load(&site->open_exchanges);
    if (open > 0 && seconds > 0)
        log_info("waiting up to %g s for %d open request%s; another signal exits at once", seconds,
                 open, open == 1 ? "" : "s");
    await_exchanges(site, seconds);
}

void server_stop(server *service) {
    http_site *site = &service->site;
    atomic_store(&site->draining, true);
    net_bell_ring(site->stop_alarm);
    await_exchanges(site, FAREWELL_SECONDS); // so that they can tell their clients why they end
    for (int i = 0; i < service->daemon_count; i++)
        MHD_stop_daemon(service->daemons[i]);
    connections_stop(site->clients);
    net_close(site->stop_alarm);
    net_close(site->idle_bell);
    watch_stop(site->watch);
    waker_stop(site->wakes);
    metrics_free(site->figures);
    slot_table_free(site->slots);
    keys_free(&site->keys);
    origins_free(&site->pages);
    tls_free(&service->identity);
    free(service);
}
