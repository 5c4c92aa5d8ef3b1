#include "doctor/probe.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/pool.h"
#include "base/region.h"

// ---- Timing ----

// A sample is shorter than a turn on a shared core, so that some samples have the core throughout.
// The very quickest owe something to luck, and are passed over.
enum { MAX_SAMPLES = 1024 };
static const double SAMPLE_SECONDS = 0.5e-3, LUCKY_SHARE = 0.1;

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
    *seconds = samples[(size_t)((double)count * LUCKY_SHARE)];
    return true;
}

// ---- Bandwidth ----

enum {
    MOST_BYTES = 1 << 30, // far more than a cache holds
    SLICE_BYTES = 1 << 20,
    THREAD_SLICES = 32, // in a pass
    STREAMS = 4,        // runs of addresses that a thread reads side by side
    CACHE_LINE = 64,
    PREFETCH_BYTES = 2048,
};

// Passes go round and round the memory, so each reads what was read longest ago.
typedef struct sweep {
    pool *workers;
    region memory;
    int slices;
    int pass_slices;
    int first; // of this pass
} sweep;

static uint8_t *slice_of(const sweep *job, int task) {
    return job->memory.data + (size_t)((job->first + task) % job->slices) * SLICE_BYTES;
}

static void run_pass(sweep *job, pool_task *task) {
    pool_run(job->workers, job->pass_slices, task, job);
    job->first = (job->first + job->pass_slices) % job->slices;
}

// Pages that were never written would all be one page of zeros.
static void fill_slice(void *context, int task, int thread) {
    (void)thread;
    memset(slice_of(context, task), 1, SLICE_BYTES);
}

// Touching one byte of a cache line moves the whole line, whatever the instruction set. A
// sanitizer's checks would be all that was timed.
__attribute__((no_sanitize("address", "thread", "undefined"))) static void
read_slice(void *context, int task, int thread) {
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

static bool fill(sweep *job, const probe_control *control, brisk_error *error) {
    for (int done = 0; done < job->slices; done += job->pass_slices) {
        if (!may_go_on(control, error))
            return false;
        run_pass(job, fill_slice);
    }
    return true;
}

bool probe_bandwidth(int threads, const probe_control *control, double *bytes_per_second,
                     brisk_error *error) {
    static const probe_control usual = {.seconds = 0.4};
    control = control ? control : &usual;
    threads = MAX(threads, 1);
    uint64_t room = machine_available_memory() / 4;
    sweep job = {.workers = pool_new(threads, error),
                 .slices = (int)MAX(MIN(room, MOST_BYTES) / SLICE_BYTES, 1)};
    job.pass_slices = MIN(threads * THREAD_SLICES, job.slices);
    double seconds;
    bool timed =
        job.workers &&
        region_reserve(&job.memory, (size_t)job.slices * SLICE_BYTES + PREFETCH_BYTES, error) &&
        fill(&job, control, error) && probe_time(read_pass, &job, control, &seconds, error);
    if (timed)
        *bytes_per_second = (double)job.pass_slices * SLICE_BYTES / seconds;
    region_free(&job.memory);
    pool_free(job.workers);
    return timed;
}
