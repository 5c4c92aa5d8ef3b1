#include "fiber.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { STACK_SIZE = 128 << 10, STAGGER = 320 };

// The stacks' tops are staggered, or they would all fall into one set of the cache.
static size_t make_stack(fiber *self) {
    static size_t count;
    self->stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (self->stack == MAP_FAILED)
        abort();
    return STACK_SIZE - count++ % 32 * STAGGER;
}

#if defined(__x86_64__)

// swapcontext makes a system call, and the emulation switches millions of times a second.
void switch_stacks(void **from, void *to);
__asm__(".text\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n");

void fiber_start(fiber *self, void (*entry)(void)) {
    enum { SAVED_REGISTERS = 6 };
    size_t size = make_stack(self);
    void **return_address = (void **)((char *)self->stack + size) - 2;
    *return_address = (void *)entry;
    self->top = return_address - SAVED_REGISTERS;
}

void fiber_switch(fiber *from, fiber *to) {
    switch_stacks(&from->top, to->top);
}

#else

void fiber_start(fiber *self, void (*entry)(void)) {
    getcontext(&self->context);
    self->context.uc_stack.ss_size = make_stack(self);
    self->context.uc_stack.ss_sp = self->stack;
    makecontext(&self->context, entry, 0);
}

void fiber_switch(fiber *from, fiber *to) {
    swapcontext(&from->context, &to->context);
}

#endif
