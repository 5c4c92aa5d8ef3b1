// The memory, limits and failure path of one parse or one render, which one thread owns.
// All memory comes from the context's arena, so a failure can jump straight out of any depth.
#pragma once

#include <setjmp.h>

#include "base/error.h"

typedef struct context {
    struct arena_block *blocks;
    char *unused; // the free end of the current block
    size_t unused_size;
    size_t max_bytes;
    size_t max_steps;
    size_t bytes_left;
    size_t steps_left;
    size_t namespace_writes; // the only changes that outlive a scope
    int depth;
    int line; // of the template, for messages
    brisk_error *error;
    jmp_buf escape;
} context;

void context_init(context *run, size_t max_bytes, size_t max_steps);
void context_free(context *run);
// Calls work, and returns false if it failed. What follows may only be used inside work.
bool context_try(context *run, void (*work)(context *run, void *data), void *data,
                 brisk_error *error);

// Fails with BRISK_INVALID_ARGUMENT and the current line.
_Noreturn void context_fail(context *run, const char *format, ...) PRINTF_LIKE(2, 3);
// Fails with what the caller has put in run->error.
_Noreturn void context_escape(context *run);

// The memory is not cleared.
void *context_allocate(context *run, size_t count, size_t item_size)
    __attribute__((returns_nonnull));
void *context_copy(context *run, const void *item, size_t size) __attribute__((returns_nonnull));
#define CONTEXT_NEW(run, type, ...) ((type *)context_copy(run, &(type){__VA_ARGS__}, sizeof(type)))

static inline void context_spend(context *run, size_t steps) {
    if (steps > run->steps_left)
        context_fail(run, "it takes too many steps: over %zu", run->max_steps);
    run->steps_left -= steps;
}

// Pays for a comparison or a hash, which is far quicker for each byte than a step is.
static inline void context_spend_bytes(context *run, size_t bytes) {
    context_spend(run, 1 + bytes / 32);
}

// Every recursion is bracketed by these two.
void context_enter(context *run);
static inline void context_leave(context *run) {
    run->depth--;
}
