// Lets threads decode pictures while the memory that they need together is within a limit.
// Small ones pass those that wait for more, so that huge images do not hold up usual ones.
#pragma once

#include <pthread.h>
#include <stddef.h>

typedef struct picture_gate {
    size_t limit;
    pthread_mutex_t lock;
    pthread_cond_t left;
    size_t used;
} picture_gate;

void picture_gate_init(picture_gate *self, size_t limit);
void picture_gate_destroy(picture_gate *self);

// One that needs more than the limit goes alone.
void picture_gate_enter(picture_gate *self, size_t bytes);
void picture_gate_leave(picture_gate *self, size_t bytes);
