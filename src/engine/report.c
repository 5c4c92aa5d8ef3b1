// Writing the start-up report to the log.
#include "engine/report.h"

#include "base/log.h"

static void report_model(const startup_report *report) {
    double count = (double)report->loaded->parameter_count;
    log_info("model: %s (%s, %.3g %s parameters), loaded in %.1f s", report->info->name,
             report->loaded->family, count / (count >= 999.5e6 ? 1e9 : 1e6),
             count >= 999.5e6 ? "billion" : "million", report->seconds);
}

static void report_device(const startup_report *report) {
    const char *kernels = report->info->kernels;
    log_info("device: %s, with %s kernels (%s)", report->info->device, kernels,
             report->kernels_reason);
    bool scalar = strcmp(kernels, "scalar") == 0;
    if (scalar && report->cpu_features == 0)
        log_warning("this CPU has neither AVX2 nor NEON, so brisk will be many times slower than "
                    "usual; in a virtual machine, pass the host's CPU type through");
    else if (scalar || strcmp(kernels, "reference") == 0)
        log_warning("the %s kernels use no vector instructions and are many times slower; leave "
                    "the kernels unset to get the best for this CPU",
                    kernels);
}

static void report_threads(const startup_report *report) {
    const machine_cpus *cpus = &report->cpus;
    int threads = report->info->threads;
    log_info("threads: %d (%s)", threads, report->options->threads ? "as asked" : cpus->reason);
    bool over_quota = cpus->quota > 0 && threads > MAX(cpus->quota, 1);
    if (threads > cpus->threads && (threads > cpus->physical_cores || over_quota))
        log_warning("%d threads are more than this process has cores for, and will wait on each "
                    "other; %d would be faster (%s)",
                    threads, cpus->threads, cpus->reason);
}

static void report_context(const startup_report *report) {
    int32_t context = report->info->context_tokens;
    int32_t trained = report->info->trained_context_tokens;
    if (report->options->context_tokens)
        log_info("context: %d tokens for each request (as asked)", context);
    else if (context == trained)
        log_info("context: %d tokens for each request (what the model was trained for)", context);
    else
        log_info("context: %d tokens for each request (the model's %d would not fit in memory)",
                 context, trained);
    if (context > trained)
        log_warning("the model was trained for %d tokens of context; expect poor text beyond that",
                    trained);
}

static void report_memory(const startup_report *report) {
    const backend_memory *memory = &report->fit.memory;
    log_info("memory: %s of weights, %s of scratch, and a KV cache that grows with use to %s "
             "(%d tokens), of %s available",
             format_size((double)memory->weights).text, format_size((double)memory->scratch).text,
             format_size((double)memory->kv_page * report->kv_pages).text,
             report->kv_pages * KV_PAGE_TOKENS, format_size((double)report->available_memory).text);
    if (report->fit.forgone_widening > 0)
        log_info("memory: weights stay compact, which is slower, since %s more cannot be spared",
                 format_size((double)report->fit.forgone_widening).text);
    else if (memory->widening > 0)
        log_info("memory: %s of the weights' size comes from widening them for speed",
                 format_size((double)memory->widening).text);
    if (report->fit.tight)
        log_warning("the model takes nearly all available memory, so the system may swap or stop "
                    "it; use a smaller context, model or quantisation");
}

static void report_disk(const startup_report *report) {
    double cap = (double)report->options->cache_dir_bytes;
    log_info("disk cache: %s holds %s of at most %s (about %.0f tokens)",
             report->options->cache_dir,
             format_size((double)disk_cache_bytes_at_start(report->disk)).text,
             format_size(cap).text, cap / (double)report->fit.memory.kv_page * KV_PAGE_TOKENS);
}

void report_startup(const startup_report *report) {
    report_model(report);
    report_device(report);
    report_threads(report);
    report_context(report);
    report_memory(report);
    if (report->disk)
        report_disk(report);
}
