// The doctor's examination: probe the machine, try the model if there is one, and list the causes.
#pragma once

#include "base/machine.h"
#include "doctor/arithmetic.h"
#include "doctor/findings.h"
#include "engine/device.h"

typedef struct exam_request {
    const char *model; // or NULL
    brisk_options engine;
} exam_request;

// Speeds are in tokens a second.
typedef struct phase_speed {
    int32_t tokens;
    double predicted;
    double measured;
    bool memory_bound;
} phase_speed;

typedef struct model_exam {
    char name[256];
    int32_t context_tokens;
    int32_t gpu_layers;
    int32_t layers;
    double token_bytes; // read for each decoded token
    phase_speed prefill;
    phase_speed decode;
    double host_seconds; // of each decoding step
} model_exam;

typedef struct exam {
    char cpu_name[96];
    machine_cpus cpus;
    int threads;
    const char *kernels;
    uint64_t available_memory; // before the model was loaded
    double bandwidth;
    arithmetic_rate arithmetic; // of these kernels, with Q8_0 weights
    gpu_cards gpus;
    cuda_state cuda;
    double gpu_bandwidth; // if it is usable, and may be used
    bool model_ran;
    model_exam model;
    findings found;
} exam;

// A model that cannot run is a finding. It fails only for bad flags, or if a probe cannot be made.
bool exam_run(const exam_request *request, exam *out, brisk_error *error);
