// brisk bench: measure a model in this process, or a server, and write the reports.
#include <stdlib.h>

#include "backend/cuda/probe.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/machine.h"
#include "bench/files.h"
#include "bench/measure.h"
#include "cli/commands.h"
#include "doctor/probe.h"
#include "engine/engine.h"
#include "store/hub.h"

static bool has_engine_options(const settings *given) {
    const brisk_options *engine = &given->engine;
    return (given->groups_used & OPTIONS_ENGINE) || engine->speculation || engine->draft_model ||
           engine->max_draft_tokens || engine->step_budget_ms;
}

bool command_bench_check(const settings *given, brisk_error *error) {
    const bench_options *options = &given->bench;
    if (!given->model && !options->url)
        return error_field(error, "", "bench needs a MODEL, or a server's --url");
    if (options->url && has_engine_options(given))
        return error_field(error, "--url",
                           "options for the engine, such as -t, -c and -d, do not reach a server "
                           "through --url; give them to the server");
    if (options->api_key && !options->url)
        return error_field(error, "--api-key", "--api-key needs --url");
    if (given->json && options->csv)
        return error_field(error, "--csv", "give --json or --csv; -rj and -r write both to files");
    return bench_options_check(options, error);
}

// Closes the target.
static bool measure_target(bench_target *target, const bench_options *options, bench_report *report,
                           brisk_error *error) {
    if (!target)
        return false;
    bench_report_name_target(report, target);
    interrupt_catch(false);
    bool measured = bench_measure(target, options, interrupt_take, report, error);
    interrupt_release();
    target->close(target);
    return measured;
}

static bool measure_server(const settings *given, bench_report *report, brisk_error *error) {
    const bench_options *options = &given->bench;
    report->load_seconds = report->peak_megabytes = report->memory_rate =
        figure_unknown(FIGURE_REMOTE_REASON);
    return bench_files_check(options, NULL, error) &&
           measure_target(server_target_open(options->url, given->model, options->api_key, error),
                          options, report, error);
}

// A download is no part of the load time.
static brisk_engine *open_timed(const settings *given, bench_report *report, brisk_error *error) {
    char *path =
        hub_resolve(given->model, &(hub_options){.progress = given->engine.progress}, error);
    if (!path)
        return NULL;
    free(path);
    double started = clock_seconds();
    brisk_engine *engine = brisk_engine_open(given->model, &given->engine, error);
    report->load_seconds = figure_known(clock_seconds() - started);
    return engine;
}

// The user's own prompts, and the template's tokens, are counted only when they are sent.
static bool check_context(const bench_loads *loads, int32_t context, brisk_error *error) {
    for (const bench_load *load = loads->items; load < loads->items + loads->count; load++) {
        long long needed = load->depth + (long long)load->turns * (load->prefill + load->decode);
        if (!load->prompt && needed > context)
            return error_set(error, BRISK_CONTEXT_EXCEEDED,
                             "%s: this takes %lld tokens, but the context holds %d; ask for fewer, "
                             "or raise -c",
                             load->label, needed, context);
    }
    return true;
}

static bench_figure probe_memory_rate(const backend_config *config) {
    double bytes_per_second;
    brisk_error failure;
    bool measured = config->gpu.capability > 0
                        ? cuda_probe_bandwidth(&config->gpu, &bytes_per_second, &failure)
                        : probe_bandwidth(config->threads, NULL, &bytes_per_second, &failure);
    return measured ? figure_known(bytes_per_second / 1e9)
                    : figure_unknown("the probe of memory failed: %.90s", failure.message);
}

static bool measure_model(const settings *given, bench_report *report, brisk_error *error) {
    const bench_options *options = &given->bench;
    brisk_engine *engine = open_timed(given, report, error);
    if (!engine)
        return false;
    const brisk_info *info = brisk_engine_info(engine);
    snprintf(report->kernels, sizeof report->kernels, "%s", info->kernels);
    report->threads = info->threads;
    bool measured = check_context(report->loads, info->context_tokens, error) &&
                    bench_files_check(options, engine->loaded->files, error) &&
                    measure_target(engine_target_open(engine, error), options, report, error);
    report->peak_megabytes = figure_known((double)machine_peak_memory() / 1e6);
    backend_config config = engine->config;
    brisk_engine_close(engine);
    // Last, so that the probe's memory neither counts in the peak nor competes with the model's.
    if (report->count > 0)
        report->memory_rate = probe_memory_rate(&config);
    return measured;
}

static bool print_report(const settings *given, const bench_report *report, brisk_error *error) {
    buffer text = {0};
    (given->json        ? report_write_json
     : given->bench.csv ? report_write_csv
                        : report_write_table)(report, &text);
    bool made = !text.failed || error_no_memory(error);
    if (made)
        fwrite(text.data, 1, text.length, stdout);
    fflush(stdout);
    buffer_free(&text);
    return made;
}

static bool run_loads(const settings *given, bench_report *report, brisk_error *error) {
    if ((given->bench.url ? measure_server : measure_model)(given, report, error))
        return bench_report_finish(report, error) && print_report(given, report, error) &&
               bench_files_write(&given->bench, report, error);
    // What was measured is worth seeing, but should not replace a whole report from before.
    if (report->count > 0 && bench_report_finish(report, NULL) && print_report(given, report, NULL))
        log_warning("only %zu of %zu loads were measured, and no file was written", report->count,
                    report->loads->count);
    return false;
}

bool command_bench(const settings *given, brisk_error *error) {
    if (given->bench.framework)
        log_info("-f %s changes nothing: brisk runs every model itself", given->bench.framework);
    bench_loads loads;
    bench_report report = {.loads = &loads};
    bool succeeded =
        bench_loads_make(&given->bench, &loads, error) && run_loads(given, &report, error);
    bench_report_free(&report);
    bench_loads_free(&loads);
    return succeeded;
}
