// Writing the start-up report to the log.
#include "engine/report.h"

#include <stdio.h>

#include "base/log.h"

static void report_model(const startup_report *report) {
    double count = (double)report->loaded->parameter_count;
    log_info("model: %s (%s, %.3g %s parameters), loaded in %.1f s", report->info->name,
             report->loaded->family, count / (count >= 999.5e6 ? 1e9 : 1e6),
             count >= 999.5e6 ? "billion" : "million", report->seconds);
}

// For the estimate alone: what a desktop's two channels of memory give.
static const double TYPICAL_CPU_BYTES_PER_SECOND = 40e9;

static void report_split(const startup_report *report, const char *cause) {
    const backend_memory *memory = &report->fit.memory;
    double gpu_rate = MAX(report->config->gpu.bytes_per_second, TYPICAL_CPU_BYTES_PER_SECOND);
    double on_cpu = (double)memory->weights, on_gpu = (double)memory->gpu_weights;
    double slowdown = (on_cpu / TYPICAL_CPU_BYTES_PER_SECOND + on_gpu / gpu_rate) /
                      ((on_cpu + on_gpu) / gpu_rate);
    log_warning("%d of %d layers stay on the CPU, %s; it reads their %s for each token, so expect "
                "decoding to take about %.1f times as long as on the GPU alone",
                report->config->cpu_layers, report->loaded->forward.layers, cause,
                format_size(on_cpu).text, slowdown);
}

static void report_gpu(const startup_report *report) {
    const cuda_device *gpu = &report->config->gpu;
    const backend_memory *memory = &report->fit.memory;
    int32_t layers = report->loaded->forward.layers, pages = report->config->kv_pages;
    log_info("device: GPU, %s, for %d of %d layers, with %s kernels (%s)", gpu->name,
             layers - report->config->cpu_layers, layers, report->info->kernels,
             report->kernels_reason);
    log_warning("the GPU backend has been checked only in emulation, and never timed; "
                "--device cpu avoids it");
    log_info("GPU memory: %s of weights, %s of scratch and %s of KV cache (%d tokens), of %s free",
             format_size((double)memory->gpu_weights).text,
             format_size((double)memory->gpu_scratch).text,
             format_size(fit_pool_bytes(report->config, memory, true)).text, pages * KV_PAGE_TOKENS,
             format_size((double)gpu->free_memory).text);
    char cause[96] = "as asked";
    if (report->fit.gpu_shortfall > 0)
        snprintf(cause, sizeof cause, "since the GPU's memory is %s short",
                 format_size(report->fit.gpu_shortfall).text);
    if (report->config->cpu_layers > 0)
        report_split(report, cause);
    if (report->config->cpu_expert_layers > report->config->cpu_layers)
        log_warning("the experts of %d of %d layers stay on the CPU, %s",
                    report->config->cpu_expert_layers, layers, cause);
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
    int32_t pages = report->config->kv_pages;
    log_info("memory: %s of weights, %s of scratch, and a KV cache that grows with use to %s "
             "(%d tokens), of %s available",
             format_size((double)memory->weights).text, format_size((double)memory->scratch).text,
             format_size(fit_pool_bytes(report->config, memory, false)).text,
             pages * KV_PAGE_TOKENS, format_size((double)report->available_memory).text);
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

static void report_layer_kinds(const startup_report *report) {
    const backend_config *config = report->config;
    const size_t *sizes = report->fit.memory.page;
    if (config->window_pages > 0)
        log_info("cache: layers with a window of %d tokens have up to %s of it (%d tokens)",
                 report->loaded->forward.window,
                 format_size((double)sizes[PAGE_WINDOW] * config->window_pages).text,
                 config->window_pages * KV_PAGE_TOKENS);
    if (config->states > 0)
        log_info("cache: recurrent layers have up to %d states and checkpoints, of %s each",
                 config->states, format_size((double)sizes[PAGE_STATE]).text);
}

static void report_vision(const startup_report *report) {
    const tower_setup *tower = &report->tower;
    log_info("vision: %s from %s, on the %s, with %s of weights and up to %s of encoded images",
             vision_name(report->loaded->eyes),
             report->loaded->eyes->own_files ? path_name(report->info->projector)
                                             : "the model's folder",
             tower->class->device,
             format_size((double)(tower->memory.weights + tower->memory.gpu_weights)).text,
             format_size((double)tower->store_bytes).text);
}

static void report_speculation(const startup_report *report) {
    const brisk_options *options = report->options;
    if (options->max_draft_tokens == 0)
        log_info("speculation: off (as asked)");
    else
        log_info("speculation: up to %d tokens a step, from text seen so far%s%s",
                 options->max_draft_tokens, options->draft_model ? " and from " : "",
                 options->draft_model ? options->draft_model : "");
}

static void report_disk(const startup_report *report) {
    double cap = (double)report->options->cache_dir_bytes;
    const size_t *sizes = report->fit.memory.page;
    size_text held = format_size((double)disk_cache_bytes_at_start(report->disk));
    if (report->config->window_pages + report->config->states > 0)
        log_info("disk cache: %s holds %s of at most %s", report->options->cache_dir, held.text,
                 format_size(cap).text);
    else
        log_info("disk cache: %s holds %s of at most %s (about %.0f tokens)",
                 report->options->cache_dir, held.text, format_size(cap).text,
                 cap / (double)sizes[PAGE_FULL] * KV_PAGE_TOKENS);
}

void report_startup(const startup_report *report) {
    report_model(report);
    bool on_gpu = report->config->gpu.capability > 0;
    (on_gpu ? report_gpu : report_device)(report);
    report_threads(report);
    report_context(report);
    if (!on_gpu || report->config->cpu_layers + report->config->cpu_expert_layers > 0)
        report_memory(report);
    report_layer_kinds(report);
    if (report->info->task == BRISK_TASK_GENERATE)
        report_speculation(report);
    if (report->loaded->eyes)
        report_vision(report);
    if (report->disk)
        report_disk(report);
}
