// The rules that turn facts into findings. They measure nothing, so tests can give them any facts.
#pragma once

#include "base/load.h"
#include "base/machine.h"
#include "doctor/findings.h"
#include "engine/device.h"
#include "engine/fit.h"

// ---- How brisk was started: causes_setup.c ----

void check_gpus(findings *out, const gpu_cards *found, const cuda_state *cuda, device_choice choice,
                int32_t gpu_layers);
// slowdown is how many times faster the best kernels were measured to be, or 0.
void check_kernels(findings *out, const char *kernels, unsigned cpu_features, double slowdown);
void check_threads(findings *out, const machine_cpus *cpus, int threads);
void check_fit(findings *out, const fit_result *fit, const brisk_info *info, bool context_asked);
// For a usable GPU that got none of the model, for that reason, or not all of it.
void check_offload(findings *out, const brisk_error *failure, const fit_result *fit,
                   int32_t cpu_layers);
// For a model that failed to open.
void check_failure(findings *out, const brisk_error *failure);

// ---- What happened while it ran: causes_load.c ----

// The threads had work for busy_seconds of the load's time.
void check_load(findings *out, const system_load *load, const machine_cpus *cpus, int threads,
                double busy_seconds);
void check_paging(findings *out, const system_load *load, int64_t steps);
// Both are readings of the memory bandwidth.
void check_steadiness(findings *out, double least, double most);
// Both are seconds a step.
void check_host(findings *out, double host_seconds, double forward_seconds);
// Speaks only when no warning so far explains a slow step.
void check_speed(findings *out, const char *phase, double seconds, double predicted_seconds);

// Quicker steps are mostly overhead, which is not predicted well, and nobody waits for them.
#define NOTICEABLE_STEP_SECONDS 2e-3
