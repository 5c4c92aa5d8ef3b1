// A thread that carries pages between a shelf and a fixed ring of buffers, one way and in order.
// One other thread, its owner, sends and collects the parcels.
#pragma once

#include "disk/shelf.h"

typedef struct courier courier;

typedef struct parcel {
    disk_key key;
    void *page;
    size_t size;
    int64_t used; // to write: its time of use
    bool replace; // to write: even if the shelf seems to have it
    bool found;   // once read
} parcel;

typedef struct courier_config {
    shelf *store;
    size_t page_size;  // of each buffer in the ring
    size_t large_size; // of one more, for a parcel that those are too small for; or 0
    // Called on the courier's thread after each parcel.
    void (*wake)(void *user);
    void *user;
} courier_config;

typedef enum courier_way { COURIER_READS, COURIER_WRITES } courier_way;

courier *courier_start(courier_way way, const courier_config *config, brisk_error *error);
// Delivers what has been sent first.
void courier_stop(courier *self);

// The parcel to fill and send next, or NULL if all that are large enough are out.
parcel *courier_vacant(courier *self, size_t size);
void courier_send(courier *self);
// The oldest parcel out, if it is done. It is valid until the next courier_vacant.
parcel *courier_collect(courier *self);
// Waits until every parcel out is done.
void courier_wait(courier *self);
// Whether every parcel sent has been collected.
bool courier_is_idle(const courier *self);
