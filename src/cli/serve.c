// brisk serve: listen, load the model, and serve it until a signal comes.
#include "base/interrupt.h"
#include "base/log.h"
#include "cli/commands.h"
#include "server/server.h"

static const char *const INVITATIONS[] = {
    [BRISK_TASK_GENERATE] = "Chat in your browser at %s/\n",
    [BRISK_TASK_EMBED] = "Post texts to %s/v1/embeddings\n",
    [BRISK_TASK_RERANK] = "Post a query and documents to %s/v1/rerank\n",
};

bool command_serve(const settings *given, brisk_error *error) {
    // Listening comes first, so that a port in use is reported before a long download.
    server_options options = given->server;
    options.image_hosts = given->image_hosts.items;
    options.image_host_count = (size_t)given->image_hosts.count;
    server *service = server_start(&options, error);
    if (!service)
        return false;
    brisk_engine *engine = brisk_engine_open(given->model, &given->engine, error);
    bool serving = engine && server_attach(service, engine, &given->engine, error);
    if (serving) {
        interrupt_catch(true);
        printf("Listening on %s\n", server_url(service));
        printf(INVITATIONS[brisk_engine_info(engine)->task], server_url(service));
        fflush(stdout);
        interrupt_kind cause = interrupt_wait();
        interrupt_release(); // a second signal ends the process at once
        log_info("stopping");
        if (cause == INTERRUPT_TERMINATION)
            server_drain(service, given->drain_seconds);
    }
    server_stop(service);
    brisk_engine_close(engine);
    return serving;
}
