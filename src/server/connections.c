#include "server/connections.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/net.h"
#include "base/thread.h"

static const double SWEEP_SECONDS = 0.25;
// A connection without a place stays only to say what it wants, and be refused.
static const double SURPLUS_SECONDS = 5;
static const double MIN_BYTES_PER_SECOND = 16 << 10;

struct client {
    connection_table *table;
    int socket;
    bool has_place;
    _Atomic double deadline;
    atomic_bool timed_out;
    LIST_ENTRY(client) link;
};

struct connection_table {
    quota *places;
    double timeout;
    pthread_t thread;

    pthread_mutex_t lock; // also keeps a listed socket open
    pthread_cond_t changed;
    LIST_HEAD(, client) clients;
    bool stopping;
};

// ---- The table ----

static void cut_off_late(connection_table *table) {
    double now = clock_seconds();
    for (client *each = LIST_FIRST(&table->clients); each; each = LIST_NEXT(each, link))
        if (now > atomic_load(&each->deadline) && !atomic_exchange(&each->timed_out, true))
            net_hang_up(each->socket);
}

static void *keep_sweeping(void *argument) {
    connection_table *table = argument;
    pthread_mutex_lock(&table->lock);
    while (!table->stopping) {
        cut_off_late(table);
        condition_wait_until(&table->changed, &table->lock, clock_seconds() + SWEEP_SECONDS);
    }
    pthread_mutex_unlock(&table->lock);
    return NULL;
}

static void free_table(connection_table *table) {
    pthread_cond_destroy(&table->changed);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

connection_table *connections_start(quota *places, double timeout, brisk_error *error) {
    connection_table *table = calloc(1, sizeof *table);
    if (!table) {
        error_no_memory(error);
        return NULL;
    }
    table->places = places;
    table->timeout = timeout;
    pthread_mutex_init(&table->lock, NULL);
    condition_init(&table->changed);
    LIST_INIT(&table->clients);
    if (thread_start(&table->thread, "brisk-timeouts", keep_sweeping, table, error))
        return table;
    free_table(table);
    return NULL;
}

void connections_stop(connection_table *table) {
    if (!table)
        return;
    pthread_mutex_lock(&table->lock);
    table->stopping = true;
    pthread_cond_signal(&table->changed);
    pthread_mutex_unlock(&table->lock);
    pthread_join(table->thread, NULL);
    free_table(table);
}

// ---- One client ----

client *client_open(connection_table *table, int socket) {
    client *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->table = table;
    self->socket = socket;
    client_take_place(self);
    client_expect(self);
    pthread_mutex_lock(&table->lock);
    LIST_INSERT_HEAD(&table->clients, self, link);
    pthread_mutex_unlock(&table->lock);
    return self;
}

void client_close(client *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->table->lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&self->table->lock);
    if (self->has_place)
        quota_adjust(self->table->places, -1);
    free(self);
}

bool client_take_place(client *self) {
    self->has_place = self->has_place || quota_take(self->table->places, 1);
    return self->has_place;
}

bool client_has_place(const client *self) {
    return self->has_place;
}

static double latest_deadline(const client *self) {
    double timeout = self->table->timeout;
    return clock_seconds() + (self->has_place ? timeout : fmin(timeout, SURPLUS_SECONDS));
}

void client_expect(client *self) {
    atomic_store(&self->deadline, latest_deadline(self));
}

void client_credit(client *self, size_t bytes) {
    double earned = atomic_load(&self->deadline) + (double)bytes / MIN_BYTES_PER_SECOND;
    atomic_store(&self->deadline, fmin(earned, latest_deadline(self)));
}

void client_excuse(client *self) {
    atomic_store(&self->deadline, INFINITY);
}

bool client_timed_out(const client *self) {
    return atomic_load(&self->timed_out);
}
