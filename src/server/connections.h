// The open connections: which of them are within the limit, and how long each may keep the server
// waiting. A thread cuts off those that are late.
//
// libmicrohttpd has both limits, but closes a connection past the first without a word, and starts
// the second afresh at every byte.
#pragma once

#include "base/error.h"
#include "server/quota.h"

typedef struct connection_table connection_table;
typedef struct client client;

// A connection holds one of the places, if it can get one. timeout is in seconds.
connection_table *connections_start(quota *places, double timeout, brisk_error *error);
// Every client must have been closed.
void connections_stop(connection_table *table);

// The client is expected to send a request. NULL if memory ran out.
client *client_open(connection_table *table, int socket);
// Call it before the socket is closed. self may be NULL.
void client_close(client *self);

// These are for the connection's own thread.
bool client_take_place(client *self); // true if it has one, or there is one now
bool client_has_place(const client *self);
// The server now waits for the client, which has the whole timeout.
void client_expect(client *self);
// Bytes that arrive earn more time, so a slow upload goes on, but a trickle does not.
void client_credit(client *self, size_t bytes);
// The client now waits for the server, however long that takes.
void client_excuse(client *self);
bool client_timed_out(const client *self);
