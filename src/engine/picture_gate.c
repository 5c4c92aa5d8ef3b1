#include "engine/picture_gate.h"

void picture_gate_init(picture_gate *self, size_t limit) {
    *self = (picture_gate){.limit = limit};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->left, NULL);
}

void picture_gate_destroy(picture_gate *self) {
    pthread_cond_destroy(&self->left);
    pthread_mutex_destroy(&self->lock);
}

void picture_gate_enter(picture_gate *self, size_t bytes) {
    pthread_mutex_lock(&self->lock);
    while (self->used > 0 && self->used + bytes > self->limit)
        pthread_cond_wait(&self->left, &self->lock);
    self->used += bytes;
    pthread_mutex_unlock(&self->lock);
}

void picture_gate_leave(picture_gate *self, size_t bytes) {
    pthread_mutex_lock(&self->lock);
    self->used -= bytes;
    pthread_cond_broadcast(&self->left);
    pthread_mutex_unlock(&self->lock);
}
