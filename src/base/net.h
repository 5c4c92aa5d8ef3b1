// Listening sockets, and sleeping until there is news or a peer has gone.
#pragma once

#include "base/error.h"

enum { NET_MAX_SOCKETS = 4 };

// One socket for each address of a host: "localhost" is often both 127.0.0.1 and ::1.
typedef struct net_listener {
    int sockets[NET_MAX_SOCKETS];
    int count;
    int port;
    bool is_exposed; // beyond loopback
} net_listener;

// Port 0 picks a free one. The caller closes the sockets.
bool net_listen(const char *host, int port, net_listener *out, brisk_error *error);
void net_close(int descriptor);
// Ends a connection, and wakes any thread that waits on it. The socket stays open.
void net_hang_up(int socket);
// Whether the text is an IPv4 or IPv6 address, and not a name.
bool net_is_address(const char *text);
// Readies the process to serve: a write to a closed peer fails without a signal, and the limit on
// descriptors is as high as it may be. Returns that limit.
size_t net_prepare_process(void);

// A bell is a descriptor that any thread can ring. Returns -1 on failure; net_close closes it.
int net_bell_open(brisk_error *error);
void net_bell_ring(int bell);

typedef enum net_news { NET_NOTHING, NET_BELL, NET_ALARM, NET_PEER_GONE } net_news;

// Sleeps until the peer closes its socket, either bell rings or the time passes (-1 for no limit).
// bell is reset. alarm, which many threads may share, rings on.
net_news net_wait(int peer, int bell, int alarm, int timeout_ms);
