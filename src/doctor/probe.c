#include "doctor/probe.h"

#include "base/clock.h"
#include "base/machine.h"
#include "base/pool.h"
#include "base/region.h"

enum {
    MOST_BYTES = 1 << 30, // far more than a cache holds
    TASK_BYTES = 2 << 20,
    CACHE_LINE = 64,
    PREFETCH_BYTES = 2048,
};

typedef struct sweep {
    uint8_t *memory;
    int streams; // runs of addresses that a thread reads side by side
} sweep;

bool probe_may_go_on(const probe_control *control, brisk_error *error) {
    return !control->gives_way || !control->gives_way(control->user) ||
           error_set(error, BRISK_CANCELLED, "the probe gave way to other work");
}

// Pages that were never written would all be one page of zeros.
static void fill_slice(void *context, int task, int thread) {
    (void)thread;
    const sweep *job = context;
    memset(job->memory + (size_t)task * TASK_BYTES, task | 1, TASK_BYTES);
}

// Touching one byte of a cache line moves the whole line, whatever the instruction set.
static void read_slice(void *context, int task, int thread) {
    (void)thread;
    const sweep *job = context;
    size_t length = TASK_BYTES / (size_t)job->streams;
    const uint8_t *slice = job->memory + (size_t)task * TASK_BYTES;
    for (const uint8_t *first = slice; first < slice + length; first += CACHE_LINE) {
        for (const uint8_t *line = first; line < slice + TASK_BYTES; line += length) {
            __builtin_prefetch(line + PREFETCH_BYTES);
            (void)*(const volatile uint8_t *)line;
        }
    }
}

static bool time_sweeps(pool *workers, uint8_t *memory, int tasks, const probe_control *control,
                        double *best, brisk_error *error) {
    sweep job = {memory, 4};
    pool_run(workers, tasks, fill_slice, &job);
    *best = 0;
    for (double end = clock_seconds() + control->seconds; *best == 0 || clock_seconds() < end;) {
        if (!probe_may_go_on(control, error))
            return false;
        double start = clock_seconds();
        pool_run(workers, tasks, read_slice, &job);
        double rate = (double)tasks * TASK_BYTES / (clock_seconds() - start);
        *best = MAX(*best, rate);
    }
    return true;
}

bool probe_bandwidth(int threads, const probe_control *control, double *bytes_per_second,
                     brisk_error *error) {
    static const probe_control usual = {.seconds = 0.4};
    uint64_t room = machine_available_memory() / 4;
    int tasks = (int)MAX(MIN(room, MOST_BYTES) / TASK_BYTES, 1);
    region memory = {0};
    pool *workers = pool_new(MAX(threads, 1), error);
    bool timed = workers &&
                 region_reserve(&memory, (size_t)tasks * TASK_BYTES + PREFETCH_BYTES, error) &&
                 time_sweeps(workers, memory.data, tasks, control ? control : &usual,
                             bytes_per_second, error);
    region_free(&memory);
    pool_free(workers);
    return timed;
}
