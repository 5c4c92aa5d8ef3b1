// Stacks that take turns on one thread. They last as long as the process.
#pragma once

#include <ucontext.h>

typedef struct fiber {
    void *stack; // NULL for a thread's own
    void *top;
    ucontext_t context;
} fiber;

// entry runs at the first switch to it, and must not return.
void fiber_start(fiber *self, void (*entry)(void));
void fiber_switch(fiber *from, fiber *to);
