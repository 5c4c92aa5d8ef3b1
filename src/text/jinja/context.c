// The arena and the jump that ends a failed parse or render.
#include "text/jinja/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// MAX_DEPTH lets a macro recurse about a hundred times, within a 512 KiB stack.
enum { BLOCK_SIZE = 32 << 10, MAX_DEPTH = 600 };

typedef struct arena_block {
    struct arena_block *next;
    max_align_t memory[];
} arena_block;

void context_init(context *run, size_t max_bytes, size_t max_steps) {
    *run = (context){.max_bytes = max_bytes,
                     .max_steps = max_steps,
                     .bytes_left = max_bytes,
                     .steps_left = max_steps,
                     .line = 1};
}

void context_free(context *run) {
    while (run->blocks) {
        arena_block *next = run->blocks->next;
        free(run->blocks);
        run->blocks = next;
    }
    run->unused_size = 0;
}

bool context_try(context *run, void (*work)(context *run, void *data), void *data,
                 brisk_error *error) {
    run->error = error;
    if (setjmp(run->escape))
        return false;
    work(run, data);
    return true;
}

void context_escape(context *run) {
    longjmp(run->escape, 1);
}

void context_fail(context *run, const char *format, ...) {
    char cause[256];
    va_list rest;
    va_start(rest, format);
    vsnprintf(cause, sizeof cause, format, rest);
    va_end(rest);
    error_set(run->error, BRISK_INVALID_ARGUMENT, "line %d: %s", run->line, cause);
    context_escape(run);
}

static char *add_block(context *run, size_t size) {
    arena_block *block = malloc(sizeof *block + size);
    if (!block) {
        error_no_memory(run->error);
        context_escape(run);
    }
    block->next = run->blocks;
    run->blocks = block;
    return (char *)block->memory;
}

void *context_allocate(context *run, size_t count, size_t item_size) {
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size >= run->bytes_left)
        context_fail(run, "it needs too much memory: over %zu MiB", run->max_bytes >> 20);
    size = ROUND_UP(MAX(size, 1), sizeof(int64_t));
    run->bytes_left -= MIN(size, run->bytes_left);
    if (size > BLOCK_SIZE / 8)
        return add_block(run, size);
    if (size > run->unused_size) {
        run->unused = add_block(run, BLOCK_SIZE);
        run->unused_size = BLOCK_SIZE;
    }
    run->unused += size;
    run->unused_size -= size;
    return run->unused - size;
}

void *context_copy(context *run, const void *item, size_t size) {
    return memcpy(context_allocate(run, 1, size), item, size);
}

void context_enter(context *run) {
    context_spend(run, 1);
    if (++run->depth > MAX_DEPTH)
        context_fail(run, "it nests or recurses too deeply: over %d levels", MAX_DEPTH);
}
