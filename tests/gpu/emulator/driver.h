// What the files of the emulated driver share. Each entry point takes one lock.
#pragma once

#include "base/cuda_api.h"
#include "emulated_card.h"
#include "simt.h"

#define EXPORTED __attribute__((visibility("default")))

// NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration
#define DECLARE(name, suffix, parameters) EXPORTED int cu##name##suffix parameters;
CUDA_FUNCTIONS(DECLARE)

enum {
    INVALID_VALUE = 1,
    NOT_INITIALIZED = 3,
    INVALID_PTX = 218,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719
};

EXPORTED extern emulated_card emulated;

struct cuda_function {
    const simt_kernel *kernel;
    int capability;
    cuda_function *next;
};

// Misuse that a real driver would report, or silently suffer, stops the test.
_Noreturn void misused(const char *rule);

static inline void require(bool condition, const char *rule) {
    if (!condition)
        misused(rule);
}

// Takes the lock for a call that needs a context. Returns the injected error, if it is due.
int enter(void);
// Releases the lock, and returns the status.
int leave(int status);

// Both with the lock held. The object is zeroed.
void *object_new(size_t size);
void object_free(void *object);

typedef enum memory_kind { PAGEABLE, PINNED, ON_DEVICE } memory_kind;

// With the lock held. The whole range must lie in one allocation, or in none.
memory_kind memory_kind_of(const void *start, size_t size);
// Whether work is queued or being captured on any stream.
bool streams_are_busy(void);
