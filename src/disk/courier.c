#include "disk/courier.h"

#include <stdlib.h>

#include "base/region.h"
#include "base/thread.h"

enum { RING_BYTES = 64 << 20, FEWEST_PARCELS = 2, MOST_PARCELS = 16 };

struct courier {
    courier_way way;
    courier_config config;
    pthread_t thread;
    region pages;
    parcel ring[MOST_PARCELS];
    size_t ring_size;
    size_t collected;   // the owner's; like sent and done, it counts from the start
    size_t large_until; // the large buffer is out until so many are collected

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t sent;
    size_t done;
    bool stopping;
};

static void carry(const courier *self, parcel *item) {
    shelf *store = self->config.store;
    size_t size = item->size;
    if (self->way == COURIER_READS)
        item->found = shelf_get(store, &item->key, item->page, size);
    else if (!shelf_touch(store, &item->key, size, item->used) || item->replace)
        shelf_put(store, &item->key, item->page, size, item->used);
}

// NULL when it is time to stop.
static parcel *await_parcel(courier *self) {
    pthread_mutex_lock(&self->lock);
    while (self->done == self->sent && !self->stopping)
        pthread_cond_wait(&self->changed, &self->lock);
    parcel *next = self->done < self->sent ? &self->ring[self->done % self->ring_size] : NULL;
    pthread_mutex_unlock(&self->lock);
    return next;
}

static void *run_courier(void *argument) {
    courier *self = argument;
    for (parcel *item; (item = await_parcel(self));) {
        carry(self, item);
        pthread_mutex_lock(&self->lock);
        self->done++;
        pthread_cond_signal(&self->changed);
        pthread_mutex_unlock(&self->lock);
        self->config.wake(self->config.user);
    }
    return NULL;
}

static void free_courier(courier *self) {
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    region_free(&self->pages);
    free(self);
}

courier *courier_start(courier_way way, const courier_config *config, brisk_error *error) {
    courier *self = malloc(sizeof *self);
    if (!self) {
        error_no_memory(error);
        return NULL;
    }
    size_t count = MIN(MAX(RING_BYTES / config->page_size, FEWEST_PARCELS), MOST_PARCELS);
    *self = (courier){.way = way, .config = *config, .ring_size = count};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    const char *name = way == COURIER_READS ? "brisk-read" : "brisk-write";
    if (region_reserve(&self->pages, count * config->page_size + config->large_size, error) &&
        thread_start(&self->thread, name, run_courier, self, error))
        return self;
    free_courier(self);
    return NULL;
}

void courier_stop(courier *self) {
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free_courier(self);
}

parcel *courier_vacant(courier *self, size_t size) {
    bool large = size > self->config.page_size;
    if (self->sent - self->collected == self->ring_size ||
        (large && self->collected < self->large_until))
        return NULL;
    size_t place = self->sent % self->ring_size;
    size_t offset = (large ? self->ring_size : place) * self->config.page_size;
    self->ring[place] = (parcel){.page = self->pages.data + offset, .size = size};
    return &self->ring[place];
}

void courier_send(courier *self) {
    if (self->ring[self->sent % self->ring_size].size > self->config.page_size)
        self->large_until = self->sent + 1;
    pthread_mutex_lock(&self->lock);
    self->sent++;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

parcel *courier_collect(courier *self) {
    pthread_mutex_lock(&self->lock);
    bool ready = self->collected < self->done;
    pthread_mutex_unlock(&self->lock);
    return ready ? &self->ring[self->collected++ % self->ring_size] : NULL;
}

void courier_wait(courier *self) {
    pthread_mutex_lock(&self->lock);
    while (self->done < self->sent)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

bool courier_is_idle(const courier *self) {
    return self->collected == self->sent;
}
