#include "doctor/probe.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/pool.h"
#include "base/region.h"

// ---- Timing ----

// A sample is shorter than a turn on a shared core, so the median is one that had the core
// throughout.
enum { MAX_SAMPLES = 1024 };
static const double SAMPLE_SECONDS = 0.5e-3;

static bool may_go_on(const probe_control *control, brisk_error *error) {
    return !control->gives_way || !control->gives_way(control->user) ||
           error_set(error, BRISK_CANCELLED, "the probe gave way to other work");
}

static int compare_seconds(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

bool probe_time(probe_work *work, void *context, const probe_control *control, double *seconds,
                brisk_error *error) {
    double samples[MAX_SAMPLES];
    size_t count = 0;
    double now = clock_seconds(), end = now + control->seconds;
    while (count < 2 || (now < end && count < MAX_SAMPLES)) { // the first may be cold
        if (!may_go_on(control, error))
            return false;
        double start = clock_seconds();
        int repeats = 0;
        do {
            if (!work(context, error))
                return false;
            repeats++;
            now = clock_seconds();
        } while (now - start < SAMPLE_SECONDS);
        samples[count++] = (now - start) / repeats;
    }
    qsort(samples, count, sizeof *samples, compare_seconds);
    *seconds = samples[(count - 1) / 2];
    return true;
}

// ---- Bandwidth ----

enum {
    MOST_BYTES = 1 << 30, // far more than a cache holds
    SLICE_BYTES = 1 << 20,
    THREAD_SLICES = 32, // in a pass
    STREAMS = 2,        // runs of addresses that a thread reads side by side
    CACHE_LINE = 64,
    PAGE_BYTES = 4096,
    PREFETCH_BYTES = 2048,
    MOST_FILL_SECONDS = 4,
};

// A sanitizer's checks would be all that was timed.
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

// Passes go round and round the memory, so each reads what was read longest ago.
struct memory_probe {
    pool *workers;
    region memory;
    int slices;
    int pass_slices;
    int first; // of this pass
};

static uint8_t *slice_of(const memory_probe *probe, int task) {
    return probe->memory.data + (size_t)((probe->first + task) % probe->slices) * SLICE_BYTES;
}

static void run_pass(memory_probe *probe, pool_task *task) {
    pool_run(probe->workers, probe->pass_slices, task, probe);
    probe->first = (probe->first + probe->pass_slices) % probe->slices;
}

// A system may keep pages that are alike, or were never written, as one.
UNCHECKED static void fill_slice(void *context, int task, int thread) {
    (void)thread;
    uint8_t *slice = slice_of(context, task);
    for (uint8_t *page = slice; page < slice + SLICE_BYTES; page += PAGE_BYTES)
        *(uintptr_t *)page = (uintptr_t)page;
}

// Touching one byte of a cache line moves the whole line, whatever the instruction set.
UNCHECKED static void read_slice(void *context, int task, int thread) {
    (void)thread;
    enum { LENGTH = SLICE_BYTES / STREAMS };
    const uint8_t *slice = slice_of(context, task);
    for (size_t at = 0; at < LENGTH; at += CACHE_LINE) {
        for (size_t stream = 0; stream < STREAMS; stream++) {
            __builtin_prefetch(slice + stream * LENGTH + at + PREFETCH_BYTES);
            (void)*(const volatile uint8_t *)(slice + stream * LENGTH + at);
        }
    }
}

static bool read_pass(void *context, brisk_error *error) {
    (void)error;
    run_pass(context, read_slice);
    return true;
}

// Where fresh pages come very slowly, it makes do with those that came in time.
static bool fill(memory_probe *probe, const probe_control *control, brisk_error *error) {
    double end = clock_seconds() + MOST_FILL_SECONDS;
    for (int done = 0; done < probe->slices; done += probe->pass_slices) {
        if (!may_go_on(control, error))
            return false;
        if (done > 0 && clock_seconds() > end)
            probe->slices = done;
        else
            run_pass(probe, fill_slice);
    }
    return true;
}

memory_probe *memory_probe_open(int threads, const probe_control *control, brisk_error *error) {
    memory_probe *probe = calloc(1, sizeof *probe);
    if (!probe) {
        error_no_memory(error);
        return NULL;
    }
    uint64_t room = machine_available_memory() / 4;
    probe->slices = (int)MAX(MIN(room, MOST_BYTES) / SLICE_BYTES, 1);
    probe->pass_slices = MIN(threads * THREAD_SLICES, probe->slices);
    probe->workers = pool_new(threads, error);
    size_t size = (size_t)probe->slices * SLICE_BYTES + PREFETCH_BYTES;
    if (probe->workers && region_reserve(&probe->memory, size, error) &&
        fill(probe, control, error))
        return probe;
    memory_probe_close(probe);
    return NULL;
}

void memory_probe_close(memory_probe *probe) {
    if (!probe)
        return;
    region_free(&probe->memory);
    pool_free(probe->workers);
    free(probe);
}

bool memory_probe_read(memory_probe *probe, const probe_control *control, double *bytes_per_second,
                       brisk_error *error) {
    double seconds;
    if (!probe_time(read_pass, probe, control, &seconds, error))
        return false;
    *bytes_per_second = (double)probe->pass_slices * SLICE_BYTES / seconds;
    return true;
}

bool probe_bandwidth(int threads, const probe_control *control, double *bytes_per_second,
                     brisk_error *error) {
    static const probe_control usual = {.seconds = 0.5};
    control = control ? control : &usual;
    memory_probe *probe = memory_probe_open(MAX(threads, 1), control, error);
    bool timed = probe && memory_probe_read(probe, control, bytes_per_second, error);
    memory_probe_close(probe);
    return timed;
}
