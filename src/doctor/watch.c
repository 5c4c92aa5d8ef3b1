// The watch cuts the engine's work into stretches, and looks for a cause of slowness in each. Only
// when there is one does it need a prediction, so a healthy server runs no probe unless it is
// asked for a report.
#include "doctor/watch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/cpu_features.h"
#include "base/log.h"
#include "base/thread.h"
#include "doctor/causes.h"
#include "doctor/predict.h"
#include "engine/engine.h"

static const double TICK_SECONDS = 0.25;
static const double STRETCH_SECONDS = 1.5; // in the model
static const double PROBE_SECONDS = 0.04;
static const double FAR_BELOW = 0.6; // of the predicted speed
static const double MOST_WITHHELD = 0.95;

// Stretches in a row after which the system's counters must do, in a server too busy to probe.
enum { PATIENCE = 6 };

typedef struct stretch {
    int64_t steps;
    int64_t rows; // drafts among them, which cost the same whether or not they are accepted
    double seconds;
    int32_t depth;   // that no sequence went beyond
    double withheld; // the share of CPU time that the system counted as lost
    finding cause;   // the worst
} stretch;

struct speed_watch {
    const brisk_engine *engine;
    const brisk_options *options;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t stopped;
    bool stopping;
    int32_t depth; // in this stretch
    int32_t last_request_depth;
    bool is_asked;
    watch_report report;

    // The watch's thread's own.
    machine_cpus cpus;
    brisk_stats first_stats; // as this stretch began
    system_load first_load;
    stretch suspect;   // has no steps unless it awaits a prediction
    int costly_streak; // stretches in a row whose counters alone show a great loss
    stretch latest;
    findings latest_causes;
    findings setup_causes;
    bool has_setup_causes;
    predictor rates;
    bool has_rates;
    bool cannot_probe;
    bool has_warned;
};

static brisk_stats read_stats(const speed_watch *watch) {
    brisk_stats stats;
    brisk_engine_stats(watch->engine, &stats, sizeof stats);
    return stats;
}

static void note_depth(speed_watch *watch, int64_t depth) {
    depth = MIN(depth, brisk_engine_info(watch->engine)->context_tokens);
    pthread_mutex_lock(&watch->lock);
    watch->depth = MAX(watch->depth, (int32_t)depth);
    pthread_mutex_unlock(&watch->lock);
}

static int32_t take_depth(speed_watch *watch) {
    pthread_mutex_lock(&watch->lock);
    int32_t depth = watch->depth;
    watch->depth = 0;
    pthread_mutex_unlock(&watch->lock);
    return depth;
}

// False when it is time to stop.
static bool sleep_for(speed_watch *watch, double seconds) {
    double deadline = clock_seconds() + seconds;
    pthread_mutex_lock(&watch->lock);
    while (seconds > 0 && !watch->stopping &&
           condition_wait_until(&watch->stopped, &watch->lock, deadline))
        continue;
    bool going_on = !watch->stopping;
    pthread_mutex_unlock(&watch->lock);
    return going_on;
}

// ---- Predicting ----

static bool is_needed_elsewhere(void *user) {
    speed_watch *watch = user;
    brisk_stats stats = read_stats(watch);
    return stats.running_sequences + stats.waiting_sequences > 0 || !sleep_for(watch, 0);
}

static void begin_stretch(speed_watch *watch) {
    watch->first_stats = read_stats(watch);
    watch->first_load = load_read("");
}

static void try_probes(speed_watch *watch) {
    probe_control control = {PROBE_SECONDS, is_needed_elsewhere, watch};
    int threads = MIN(brisk_engine_info(watch->engine)->threads, watch->cpus.threads);
    double bandwidth;
    brisk_error error = {0};
    watch->has_rates =
        probe_bandwidth(threads, &control, &bandwidth, &error) &&
        predictor_init(&watch->rates, watch->engine, threads, bandwidth, &control, &error);
    if (!watch->has_rates && error.status != BRISK_CANCELLED) {
        log_debug("cannot predict the speed: %s", error.message);
        watch->suspect.steps = 0;
        watch->cannot_probe = true;
    }
    begin_stretch(watch); // the probes' CPU time is not the engine's
}

// ---- Judging ----

static void judge_suspect(speed_watch *watch) {
    stretch *work = &watch->suspect;
    double share =
        predict_steps(&watch->rates, work->steps, work->rows, work->depth) / work->seconds;
    share = MIN(share, 1 - work->withheld); // what slows the engine may have slowed the probes
    log_debug("speed is %.0f%% of the prediction; %s", 100 * share, work->cause.message);
    watch->has_warned = share < FAR_BELOW;
    if (watch->has_warned)
        log_warning("speed is %.0f%% of the prediction, %.1f tokens/s and not %.1f: %s; %s",
                    100 * share, (double)work->rows / work->seconds,
                    (double)work->rows / work->seconds / share, work->cause.message,
                    work->cause.fix);
    work->steps = 0;
}

static void judge_by_counters(speed_watch *watch, const findings *measured) {
    const finding *worst = &measured->items[0];
    bool costly = measured->count > 0 && 1 - worst->loss < FAR_BELOW;
    watch->costly_streak = costly ? watch->costly_streak + 1 : 0;
    watch->has_warned = !watch->has_rates && watch->costly_streak >= PATIENCE;
    if (!watch->has_warned)
        return;
    log_warning("speed is far below what this machine allows: %s; %s", worst->message, worst->fix);
    watch->suspect.steps = 0;
}

// The system's counters cover all of the compute threads' work, not just the model's steps.
static double busy_seconds(const brisk_stats *stats) {
    return stats->forward_seconds + stats->encode_seconds + stats->draft_model_seconds;
}

static void end_stretch(speed_watch *watch) {
    brisk_stats before = watch->first_stats;
    system_load load = watch->first_load;
    begin_stretch(watch);
    load = load_between(&load, &watch->first_load);
    stretch work = {.steps = watch->first_stats.steps - before.steps,
                    .rows = watch->first_stats.rows - before.rows,
                    .seconds = watch->first_stats.forward_seconds - before.forward_seconds,
                    .depth = take_depth(watch)};
    watch->latest = work;
    watch->latest_causes.count = 0;
    if (work.seconds < (double)work.steps * NOTICEABLE_STEP_SECONDS)
        return;
    const brisk_info *info = brisk_engine_info(watch->engine);
    findings causes = {0};
    check_load(&causes, &load, &watch->cpus, info->threads,
               busy_seconds(&watch->first_stats) - busy_seconds(&before));
    work.withheld = MIN(causes.items[0].loss, MOST_WITHHELD);
    // A prompt's rows may each wait for an embedding.
    if (load.major_faults > 2 * (double)work.rows)
        check_paging(&causes, &load, work.steps);
    watch->latest_causes = causes;
    if (watch->has_warned)
        return;
    judge_by_counters(watch, &causes);
    check_kernels(&causes, info->kernels, cpu_features(), 0);
    if (info->threads > watch->cpus.threads)
        check_threads(&causes, &watch->cpus, info->threads);
    if (!watch->has_warned && findings_count(&causes, SEVERITY_WARNING) > 0) {
        work.cause = causes.items[0];
        watch->suspect = work;
    }
}

// ---- Reporting ----

static void check_device(findings *out, const brisk_engine *engine, const brisk_options *options) {
    device_choice choice;
    bool had_card = engine_uses_gpu(engine) || engine->gpu_failure.status != BRISK_OK;
    if (had_card) {
        check_offload(out, &engine->gpu_failure, &engine->fit, engine->config.cpu_layers);
    } else if (device_parse(options->device, &choice, NULL)) {
        gpu_cards cards = gpu_list("");
        cuda_state cuda = choice == DEVICE_CPU ? (cuda_state){0} : cuda_state_probe(&cards);
        check_gpus(out, &cards, &cuda, choice, options->gpu_layers);
    }
}

static void examine_setup(speed_watch *watch) {
    const brisk_engine *engine = watch->engine;
    findings *out = &watch->setup_causes;
    check_device(out, engine, watch->options);
    check_fit(out, &engine->fit, &engine->info, watch->options->context_tokens > 0);
    if (!engine_uses_gpu(engine)) {
        check_kernels(out, engine->info.kernels, cpu_features(), 0);
        check_threads(out, &watch->cpus, engine->info.threads);
    }
    watch->has_setup_causes = true;
}

static void gather_findings(const speed_watch *watch, findings *out) {
    *out = watch->setup_causes;
    const findings *causes = &watch->latest_causes;
    for (const finding *cause = causes->items; cause < causes->items + causes->count; cause++)
        findings_add(out, cause->id, cause->level, cause->loss, cause->fix, "%s", cause->message);
    const stretch *work = &watch->latest;
    if (!watch->has_rates || work->steps == 0)
        return;
    double predicted = predict_steps(&watch->rates, work->steps, work->rows, work->depth);
    check_speed(out, "the model", work->seconds / (double)work->steps,
                predicted / (double)work->steps);
}

static speed_limit limit_at(const speed_watch *watch, int32_t depth) {
    if (!watch->has_rates)
        return (speed_limit){watch->cannot_probe ? LIMIT_UNAVAILABLE : LIMIT_PENDING};
    step_shape shape = {.streams = 1, .tokens = 1, .depth = depth};
    prediction step = predict_step(&watch->rates, shape);
    double bytes = cost_of_engine_step(watch->engine, shape).bytes;
    double seconds = step.memory_bound ? bytes / watch->rates.bandwidth : step.seconds;
    return (speed_limit){.state = LIMIT_KNOWN,
                         .depth = depth,
                         .tokens_per_second = 1 / seconds,
                         .token_bytes = bytes,
                         .bandwidth = watch->rates.bandwidth,
                         .memory_bound = step.memory_bound};
}

// False if nobody has ever asked for one.
static bool renew_report(speed_watch *watch) {
    pthread_mutex_lock(&watch->lock);
    bool is_asked = watch->is_asked;
    int32_t depth = watch->last_request_depth;
    pthread_mutex_unlock(&watch->lock);
    if (!is_asked)
        return false;
    if (!watch->has_setup_causes)
        examine_setup(watch);
    watch_report report = {.limit = limit_at(watch, depth), .examined = true};
    gather_findings(watch, &report.found);
    pthread_mutex_lock(&watch->lock);
    watch->report = report;
    pthread_mutex_unlock(&watch->lock);
    return true;
}

// ---- The watch's thread ----

static void *keep_watch(void *argument) {
    speed_watch *watch = argument;
    begin_stretch(watch);
    for (int64_t steps = 0; sleep_for(watch, TICK_SECONDS);) {
        brisk_stats stats = read_stats(watch);
        note_depth(watch, (int64_t)stats.pages_in_use * stats.page_tokens);
        bool idle = stats.steps == steps && !is_needed_elsewhere(watch);
        steps = stats.steps;
        double worked = stats.forward_seconds - watch->first_stats.forward_seconds;
        if (worked >= STRETCH_SECONDS && !engine_uses_gpu(watch->engine)) // the causes are a CPU's
            end_stretch(watch);
        bool report_needs_rates = renew_report(watch) && !watch->cannot_probe;
        if (idle && (watch->suspect.steps > 0 || report_needs_rates) && !watch->has_rates)
            try_probes(watch);
        if (watch->suspect.steps > 0 && watch->has_rates)
            judge_suspect(watch);
    }
    return NULL;
}

// ---- The interface ----

static void free_watch(speed_watch *watch) {
    pthread_cond_destroy(&watch->stopped);
    pthread_mutex_destroy(&watch->lock);
    free(watch);
}

speed_watch *watch_start(const brisk_engine *engine, const brisk_options *options) {
    speed_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    watch->engine = engine;
    watch->options = options;
    watch->cpus = machine_probe_cpus(); // before any request: hwloc crashes if memory runs out
    watch->cannot_probe = engine_uses_gpu(engine);
    watch->report.limit = limit_at(watch, 0);
    pthread_mutex_init(&watch->lock, NULL);
    condition_init(&watch->stopped);
    brisk_error error;
    if (thread_start(&watch->thread, "brisk-watch", keep_watch, watch, &error))
        return watch;
    log_debug("speed is not watched: %s", error.message);
    free_watch(watch);
    return NULL;
}

void watch_note_request(speed_watch *watch, const brisk_usage *usage) {
    if (!watch)
        return;
    int64_t depth = (int64_t)usage->prompt_tokens + usage->generated_tokens;
    note_depth(watch, depth);
    pthread_mutex_lock(&watch->lock);
    watch->last_request_depth = (int32_t)MIN(depth, watch->engine->info.context_tokens);
    pthread_mutex_unlock(&watch->lock);
}

void watch_ask(speed_watch *watch, watch_report *out) {
    *out = (watch_report){0};
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->is_asked = true;
    *out = watch->report;
    pthread_mutex_unlock(&watch->lock);
}

void watch_stop(speed_watch *watch) {
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->stopping = true;
    pthread_cond_signal(&watch->stopped);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->thread, NULL);
    free_watch(watch);
}
