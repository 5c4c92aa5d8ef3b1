// Sockets and waiting on Linux.
#include "base/net.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

static bool is_loopback(const socket_address *address) {
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

// Returns 0 or an errno value.
static int listen_on(const struct addrinfo *found, bool alone, net_listener *out) {
    socket_address address = {0};
    socklen_t size = MIN(found->ai_addrlen, (socklen_t)sizeof address);
    memcpy(&address, found->ai_addr, size);
    in_port_t *port = found->ai_family == AF_INET6 ? &address.v6.sin6_port : &address.v4.sin_port;
    *port = htons((uint16_t)out->port);

    int descriptor = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (descriptor < 0)
        return errno;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (found->ai_family == AF_INET6) // so that "::" takes IPv4 as well
        setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &(int){!alone}, sizeof(int));
    if (bind(descriptor, &address.any, size) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
        getsockname(descriptor, &address.any, &size) != 0) {
        int cause = errno;
        close(descriptor);
        return cause;
    }
    out->port = ntohs(*port);
    out->is_exposed |= !is_loopback(&address);
    out->sockets[out->count++] = descriptor;
    return 0;
}

static bool is_repeat(const struct addrinfo *first, const struct addrinfo *entry) {
    for (; first != entry; first = first->ai_next)
        if (first->ai_addrlen == entry->ai_addrlen &&
            memcmp(first->ai_addr, entry->ai_addr, entry->ai_addrlen) == 0)
            return true;
    return false;
}

static bool fail_to_listen(const char *host, int port, int cause, brisk_error *error) {
    if (cause == EADDRINUSE)
        return error_set(error, BRISK_IO_ERROR,
                         "port %d on %s is already in use; stop what uses it, or choose another "
                         "with --port",
                         port, host);
    return error_set(error, BRISK_IO_ERROR, "cannot listen on %s port %d: %s; %s", host, port,
                     strerror(cause),
                     cause == EACCES ? "choose a --port above 1023"
                                     : "--host must be an address of this machine");
}

bool net_listen(const char *host, int port, net_listener *out, brisk_error *error) {
    *out = (net_listener){.port = port};
    struct addrinfo *found;
    int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        return error_field(error, "host", "cannot resolve --host %s: %s", host,
                           gai_strerror(status));
    // An address that this machine lacks, such as ::1 with IPv6 off, is passed over. One that is in
    // use is not, since some clients would reach the other program.
    int cause = 0;
    for (const struct addrinfo *entry = found;
         entry && out->count < NET_MAX_SOCKETS && cause != EADDRINUSE; entry = entry->ai_next)
        if (!is_repeat(found, entry))
            cause = listen_on(entry, !found->ai_next, out);
    freeaddrinfo(found);
    if (out->count > 0 && cause != EADDRINUSE)
        return true;
    while (out->count > 0)
        close(out->sockets[--out->count]);
    return fail_to_listen(host, out->port, cause, error);
}

void net_close(int descriptor) {
    if (descriptor >= 0)
        close(descriptor);
}

void net_hang_up(int socket) {
    shutdown(socket, SHUT_RDWR);
}

bool net_is_address(const char *text) {
    struct in6_addr address;
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

size_t net_prepare_process(void) {
    signal(SIGPIPE, SIG_IGN);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

int net_bell_open(brisk_error *error) {
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        error_set(error, BRISK_IO_ERROR, "cannot open a descriptor: %s", strerror(errno));
    return bell;
}

void net_bell_ring(int bell) {
    eventfd_write(bell, 1);
}

net_news net_wait(int peer, int bell, int alarm, int timeout_ms) {
    struct pollfd watched[] = {{peer, POLLRDHUP, 0}, {alarm, POLLIN, 0}, {bell, POLLIN, 0}};
    if (poll(watched, COUNT_OF(watched), timeout_ms) <= 0)
        return NET_NOTHING;
    if (watched[0].revents)
        return NET_PEER_GONE;
    if (watched[1].revents)
        return NET_ALARM;
    eventfd_t rings;
    eventfd_read(bell, &rings);
    return NET_BELL;
}
