// Causes that lie in the machine and the flags, and are known before any step has run.
#include <math.h>
#include <stdio.h>

#include "backend/cpu/kernels.h"
#include "doctor/causes.h"

enum { FIX_SIZE = sizeof((finding *)0)->fix };

static const char MEND_OR_ACCEPT[] = "mend that, or accept the CPU with --device cpu";

void check_gpus(findings *out, const gpu_cards *found, const cuda_state *cuda, device_choice choice,
                int32_t gpu_layers) {
    if (choice == DEVICE_CUDA && !cuda->usable)
        findings_add(out, "gpu_unavailable", SEVERITY_ERROR, 1,
                     "leave out --device to run on the CPU", "a GPU was asked for, but %s",
                     cuda->reason);
    else if (gpu_layers != 0 && (choice == DEVICE_CPU || !cuda->usable))
        findings_add(out, "gpu_layers_ignored", SEVERITY_WARNING, 0, "leave out -ngl",
                     "-ngl puts no layers on a GPU: %s",
                     choice == DEVICE_CPU ? "the device is the CPU" : cuda->reason);
    if (*cuda->card && !cuda->usable && choice == DEVICE_AUTO)
        findings_add(out, "gpu_unused", SEVERITY_WARNING, 1, MEND_OR_ACCEPT, "%s", cuda->reason);
    for (const gpu_card *card = found->cards; card < found->cards + found->count; card++)
        if (card->vendor != GPU_NVIDIA)
            findings_add(out, "gpu_unsupported", SEVERITY_INFO, 0, "none; models run on the CPU",
                         "%s at %s is present but not supported", card->name, card->address);
}

static const char SPARE_THE_GPU[] =
    "free some of its memory, or use a smaller context, model or quantisation";

void check_offload(findings *out, const brisk_error *failure, const fit_result *fit,
                   int32_t cpu_layers) {
    if (failure->status != BRISK_OK)
        findings_add(out, "gpu_unused", SEVERITY_WARNING, 1, MEND_OR_ACCEPT, "%s",
                     failure->message);
    else if (fit->gpu_shortfall > 0 && cpu_layers == 0)
        findings_add(out, "layers_on_cpu", SEVERITY_WARNING, 0.8, SPARE_THE_GPU,
                     "the CPU runs experts, since the GPU's memory is %s short",
                     format_size(fit->gpu_shortfall).text);
    else if (fit->gpu_shortfall > 0)
        findings_add(out, "layers_on_cpu", SEVERITY_WARNING, 0.8, SPARE_THE_GPU,
                     "the CPU runs %d of the layers, since the GPU's memory is %s short",
                     cpu_layers, format_size(fit->gpu_shortfall).text);
    else if (cpu_layers > 0)
        findings_add(out, "layers_on_cpu", SEVERITY_WARNING, 0.8, "leave out -ngl",
                     "the CPU runs %d of the layers, as -ngl asks", cpu_layers);
}

void check_kernels(findings *out, const char *kernels, unsigned cpu_features, double slowdown) {
    const char *best = kernel_set_choose(NULL, cpu_features, NULL)->name;
    bool plain = strcmp(kernels, "scalar") == 0 || strcmp(kernels, "reference") == 0;
    if (strcmp(best, "scalar") == 0)
        findings_add(
            out, "no_vector_instructions", SEVERITY_WARNING, 0.9,
            "in a virtual machine, pass the host's CPU type through",
            "this CPU has neither AVX2 nor NEON, so brisk is many times slower than usual");
    if (strcmp(kernels, best) == 0)
        return;
    char measured[64] = "";
    if (slowdown > 1)
        snprintf(measured, sizeof measured, ", which multiplies %.1f times as fast", slowdown);
    double loss = slowdown > 0 ? 1 - 1 / slowdown : plain ? 0.9 : 0.2;
    findings_add(out, "slow_kernels", SEVERITY_WARNING, loss, "leave out --kernels",
                 "the %s kernels are in use, but this CPU can run %s%s", kernels, best, measured);
}

static void check_thread_count(findings *out, const machine_cpus *cpus, int threads) {
    char fix[FIX_SIZE];
    snprintf(fix, sizeof fix, "leave out --threads to get %d, %s%s", cpus->threads,
             cpus->threads < cpus->fast_cores ? "since " : "", cpus->reason);
    // Threads that wait give their core away, so a surplus costs less than its share.
    double surplus_loss = (1 - (double)cpus->threads / threads) / 2;
    if (cpus->quota > 0 && cpus->quota < cpus->physical_cores && threads > MAX(cpus->quota, 1))
        findings_add(out, "too_many_threads", SEVERITY_WARNING, surplus_loss, fix,
                     "%d threads share a quota of %.3g CPUs, and all stall when it is spent",
                     threads, cpus->quota);
    else if (threads > cpus->physical_cores)
        findings_add(out, "too_many_threads", SEVERITY_WARNING, surplus_loss, fix,
                     "%d threads share %d physical core%s, and wait on each other", threads,
                     cpus->physical_cores, cpus->physical_cores == 1 ? "" : "s");
    else if (threads > cpus->fast_cores)
        findings_add(out, "slow_cores", SEVERITY_INFO, surplus_loss, fix,
                     "%d threads are more than the %d fast cores, and efficiency cores can hold up "
                     "decoding",
                     threads, cpus->fast_cores);
    else if (threads < cpus->threads)
        findings_add(out, "few_threads", SEVERITY_INFO, 1 - (double)threads / cpus->threads, fix,
                     "only %d of %d usable cores are in use", threads, cpus->threads);
}

static void check_core_limits(findings *out, const machine_cpus *cpus) {
    static const char widen[] =
        "start brisk without taskset, numactl or CPUAffinity, or widen them";
    double unmasked = cpus->unmasked_cores;
    if (cpus->quota > 0)
        unmasked = MIN(unmasked, MAX(floor(cpus->quota), 1));
    if (cpus->masked_to_slow)
        findings_add(out, "narrow_affinity", SEVERITY_WARNING, 0.5, widen,
                     "the affinity mask allows only efficiency cores, and none of the %d fast ones",
                     cpus->unmasked_cores);
    else if (cpus->fast_cores < unmasked)
        findings_add(out, "narrow_affinity", SEVERITY_WARNING, 1 - cpus->fast_cores / unmasked,
                     widen, "the affinity mask allows %d of %d cores", cpus->fast_cores,
                     cpus->unmasked_cores);
    if (cpus->quota > 0 && cpus->quota < cpus->fast_cores)
        findings_add(out, "cpu_quota", SEVERITY_INFO, 1 - cpus->quota / cpus->fast_cores,
                     "for more speed, raise the container's CPU limit",
                     "the cgroup allows %.3g CPUs' worth of time, of %d cores", cpus->quota,
                     cpus->fast_cores);
}

void check_threads(findings *out, const machine_cpus *cpus, int threads) {
    check_thread_count(out, cpus, threads);
    check_core_limits(out, cpus);
}

static const char MORE_MEMORY[] =
    "free some memory or raise its limit, or use a smaller context, model or quantisation";

void check_fit(findings *out, const fit_result *fit, const brisk_info *info, bool context_asked) {
    if (fit->tight)
        findings_add(out, "memory_tight", SEVERITY_WARNING, 0.1, MORE_MEMORY,
                     "the model takes nearly all available memory, so the system may swap or stop "
                     "it");
    if (fit->forgone_widening > 0)
        findings_add(out, "compact_weights", SEVERITY_WARNING, 0.8, MORE_MEMORY,
                     "weights are unpacked at every step, since %s more cannot be spared",
                     format_size((double)fit->forgone_widening).text);
    if (!context_asked && info->context_tokens < info->trained_context_tokens)
        findings_add(out, "context_shortened", SEVERITY_INFO, 0,
                     "for more, use -ctk q8_0 -ctv q8_0, or a smaller model or quantisation",
                     "the context is %d tokens, since the model's %d would not fit in memory",
                     info->context_tokens, info->trained_context_tokens);
}

void check_failure(findings *out, const brisk_error *failure) {
    if (failure->status == BRISK_OUT_OF_MEMORY)
        findings_add(out, "model_does_not_fit", SEVERITY_ERROR, 1, MORE_MEMORY, "%s",
                     failure->message);
    else
        findings_add(out, "model_does_not_run", SEVERITY_ERROR, 1,
                     "check the model's name, its files and the flags", "%s", failure->message);
}
