// Replaces malloc, for brisk and for every library, with one that a test can make fail. Each chain
// of calls fails once, so that a few hundred requests try every place that allocates.
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/mix.h"

// The sanitizers call malloc before they can check anything.
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))
#define EXPORTED __attribute__((visibility("default"))) EARLY

enum { CHAIN_FRAMES = 9, CHAIN_SLOTS = 1 << 18 };
typedef enum famine { FED, FAIL_ONCE, FAIL_AND_STAY, STARVING } famine;

// In the file that STARVE_CONTROL names, which the test maps too.
typedef struct control {
    atomic_int state;
    atomic_int failures;
} control;

// NOLINTBEGIN: the names are glibc's and the sanitizers'
void *__libc_malloc(size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_calloc(size_t count, size_t size);
__attribute__((weak)) void *__interceptor_malloc(size_t size);
__attribute__((weak)) void *__interceptor_realloc(void *memory, size_t size);
__attribute__((weak)) void *__interceptor_calloc(size_t count, size_t size);

// The unwinder's first call loads a library, which ASan would take for a leak, coming through here.
EXPORTED const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:ld-linux";
}
// NOLINTEND

static control *shared;
static atomic_bool tried[CHAIN_SLOTS];
static _Thread_local bool spared;

__attribute__((constructor)) static void map_control(void) {
    const char *path = getenv("STARVE_CONTROL");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(file);
    backtrace(&(void *){0}, 1); // its first call allocates
    shared = mapped;
}

static bool starts_failing(int state) {
    void *frames[CHAIN_FRAMES];
    int count = backtrace(frames, CHAIN_FRAMES);
    uint64_t chain = 0;
    for (int i = 0; i < count; i++)
        chain = mix_hash(chain, (uintptr_t)frames[i]);
    atomic_bool *was_tried = &tried[chain % CHAIN_SLOTS];
    if (*was_tried || !atomic_compare_exchange_strong(&shared->state, &state,
                                                      state == FAIL_ONCE ? FED : STARVING))
        return false;
    *was_tried = true;
    shared->failures++;
    backtrace_symbols_fd(frames, count, STDERR_FILENO);
    return true;
}

EARLY static bool fails(void) {
    int state = shared && !spared ? shared->state : FED;
    if (state == FED || (state != STARVING && !starts_failing(state)))
        return false;
    errno = ENOMEM;
    return true;
}

#define NEXT(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED void *malloc(size_t size) {
    return fails() ? NULL : NEXT(malloc)(size);
}

EXPORTED void *calloc(size_t count, size_t size) {
    return fails() ? NULL : NEXT(calloc)(count, size);
}

EXPORTED void *realloc(void *memory, size_t size) {
    return fails() ? NULL : NEXT(realloc)(memory, size);
}

// A sanitizer's own would not come through malloc.
EXPORTED char *strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

// A sanitizer calls this as each thread starts, and aborts if it fails.
EXPORTED int pthread_getattr_np(pthread_t thread, pthread_attr_t *out) {
    spared = true;
    int (*next)(pthread_t, pthread_attr_t *) = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int status = next(thread, out);
    spared = false;
    return status;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
