#include "bench/measure.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/resident.h"

enum { LOG_SECONDS = 5 };

typedef struct session {
    bench_driver driver;
    bench_report *report;
    bool (*interrupted)(void);
    dialog_key key; // says which load and iteration are under way
    double logged;
} session;

static bool show_progress(void *user, double share) {
    session *self = user;
    const bench_target *target = self->driver.target;
    const bench_loads *loads = self->report->loads;
    double now = target->now(target);
    if (now - self->logged >= LOG_SECONDS) {
        self->logged = now;
        char round[48] = "warm-up";
        if (self->key.iteration > 0)
            snprintf(round, sizeof round, "iteration %d of %d", self->key.iteration,
                     self->report->iterations);
        log_info("load %d of %zu (%s), %s: %.0f%% of its tokens", self->key.load + 1, loads->count,
                 loads->items[self->key.load].label, round, 100 * share);
    }
    return !self->interrupted();
}

static void note_memory(bench_run *run) {
    resident_memory now = resident_memory_read();
    run->peak_memory = (double)machine_peak_memory();
    run->private_memory = (double)now.private_bytes;
    run->shared_memory = (double)now.shared_bytes;
}

static bool measure_load(session *self, bench_result *result, brisk_error *error) {
    size_t count = (size_t)self->report->iterations + 1;
    result->runs = calloc(count, sizeof *result->runs);
    if (!result->runs)
        return error_no_memory(error);
    while (result->run_count < count) {
        self->key.iteration = (int32_t)result->run_count;
        bench_run *run = &result->runs[result->run_count++];
        if (!bench_drive(&self->driver, result->load, self->key, run, error))
            return error_prefix(error, "%s", result->load->label);
        note_memory(run);
        log_debug("load %d: iteration %d is done", self->key.load + 1, self->key.iteration);
    }
    return true;
}

bool bench_measure(bench_target *target, const bench_options *options, bool (*interrupted)(void),
                   bench_report *report, brisk_error *error) {
    const bench_loads *loads = report->loads;
    report->iterations = options->iterations;
    report->results = calloc(loads->count, sizeof *report->results);
    if (!report->results)
        return error_no_memory(error);
    session self = {.report = report, .interrupted = interrupted, .logged = target->now(target)};
    self.driver = (bench_driver){target, options, show_progress, &self};
    self.key.seed = options->seed < 0 ? random_seed() : (uint64_t)options->seed;
    self.key.nonce = target->is_local || options->exact_prompts ? self.key.seed : random_seed();
    log_info("measuring %zu load%s (%s): a warm-up and %d iteration%s each", loads->count,
             loads->count == 1 ? "" : "s", loads->common, options->iterations,
             options->iterations == 1 ? "" : "s");
    for (; report->count < loads->count; report->count++) {
        bench_result *result = &report->results[report->count];
        result->load = &loads->items[report->count];
        self.key.load = (int32_t)report->count;
        if (!measure_load(&self, result, error)) {
            bench_result_free(result);
            return false;
        }
    }
    return true;
}
