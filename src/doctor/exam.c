#include "doctor/exam.h"

#include <stdio.h>

#include "backend/cpu/kernels.h"
#include "backend/cuda/probe.h"
#include "base/cpu_features.h"
#include "doctor/causes.h"
#include "doctor/predict.h"
#include "doctor/trial.h"
#include "engine/engine.h"

static const probe_control ARITHMETIC_PROBE = {.seconds = 0.06};

// A shorter time holds too few of the ticks in which the system counts CPU time.
static const double SHORTEST_LOAD_SECONDS = 0.5;

static bool is_reference(const char *kernels) {
    return strcmp(kernels, "reference") == 0;
}

// More threads than cores would only measure their own crowding.
static int probe_threads(const exam *out) {
    return MIN(out->threads, out->cpus.threads);
}

static bool survey(const exam_request *request, exam *out, brisk_error *error) {
    out->kernels = request->engine.kernels;
    if (!out->kernels || !is_reference(out->kernels)) {
        const kernel_set *set = kernel_set_choose(out->kernels, cpu_features(), error);
        if (!set)
            return false;
        out->kernels = set->name;
    }
    machine_cpu_name(out->cpu_name, sizeof out->cpu_name);
    out->cpus = machine_probe_cpus();
    out->threads = request->engine.threads ? request->engine.threads : out->cpus.threads;
    out->available_memory = machine_available_memory();
    check_threads(&out->found, &out->cpus, out->threads);
    return true;
}

static bool probe_machine(exam *out, system_load *load, brisk_error *error) {
    backend_config best = {.threads = probe_threads(out)}, chosen = best;
    chosen.kernels = is_reference(out->kernels) ? "scalar" : out->kernels;
    system_load before = load_read("");
    arithmetic_rate best_rate;
    if (!probe_bandwidth(best.threads, NULL, &out->bandwidth, error) ||
        !probe_products(QUANT_Q8_0, &best, &ARITHMETIC_PROBE, &best_rate, error))
        return false;
    system_load after = load_read("");
    *load = load_between(&before, &after);
    out->arithmetic = best_rate;
    if (strcmp(chosen.kernels, kernel_set_choose(NULL, cpu_features(), NULL)->name) != 0 &&
        !probe_products(QUANT_Q8_0, &chosen, &ARITHMETIC_PROBE, &out->arithmetic, error))
        return false;
    double slowdown = best_rate.many_rows / out->arithmetic.many_rows;
    check_kernels(&out->found, out->kernels, cpu_features(),
                  is_reference(out->kernels) ? 0 : slowdown);
    return true;
}

static void examine_gpus(const exam_request *request, device_choice choice, exam *out) {
    out->gpus = gpu_list("");
    out->cuda = cuda_state_probe(&out->gpus);
    brisk_error failure;
    if (out->cuda.usable && choice != DEVICE_CPU &&
        !cuda_probe_bandwidth(&out->cuda.device, &out->gpu_bandwidth, &failure)) {
        out->cuda.usable = false;
        out->gpu_bandwidth = 0;
        snprintf(out->cuda.reason, sizeof out->cuda.reason, "%.511s", failure.message);
    }
    check_gpus(&out->found, &out->gpus, &out->cuda, choice, request->engine.gpu_layers);
}

static phase_speed compare(const predictor *rates, step_shape shape, int32_t steps,
                           double seconds) {
    prediction step = predict_step(rates, shape);
    return (phase_speed){.tokens = shape.tokens * steps,
                         .predicted = shape.tokens / step.seconds,
                         .measured = shape.tokens * steps / seconds,
                         .memory_bound = step.memory_bound};
}

static step_shape prompt_shape(const trial *run) {
    return (step_shape){.streams = 1, .tokens = run->prompt_tokens};
}

static step_shape token_shape(const trial *run) {
    return (step_shape){.streams = 1, .tokens = 1, .depth = run->decode_depth};
}

static void record_trial(const brisk_engine *engine, const predictor *rates, const trial *run,
                         model_exam *out) {
    int32_t layers = engine->loaded->forward.layers;
    *out = (model_exam){
        .layers = layers,
        .gpu_layers = engine_uses_gpu(engine) ? layers - engine->config.cpu_layers : 0,
        .context_tokens = engine->info.context_tokens,
        .token_bytes = cost_of_engine_step(engine, token_shape(run)).bytes,
        .prefill = compare(rates, prompt_shape(run), 1, run->prompt_seconds),
        .decode = compare(rates, token_shape(run), run->decode_steps, run->decode_seconds),
        .host_seconds = (run->decode_seconds - run->decode_forward_seconds) / run->decode_steps,
    };
    snprintf(out->name, sizeof out->name, "%s", engine->info.name);
}

// Only what is slow even for the worst bandwidth seen is unexplained.
static void judge_trial(predictor rates, const trial *run, exam *out) {
    check_paging(&out->found, &run->decode_load, run->decode_steps);
    check_host(&out->found, out->model.host_seconds,
               run->decode_forward_seconds / run->decode_steps);
    if (rates.gpu_bandwidth > 0) // that prediction has never been held against a card
        return;
    if (run->bandwidth.mean > 0) {
        check_steadiness(&out->found, run->bandwidth.least, run->bandwidth.most);
        rates.bandwidth = run->bandwidth.least;
    }
    check_speed(&out->found, "decoding", run->decode_seconds / run->decode_steps,
                predict_step(&rates, token_shape(run)).seconds);
    check_speed(&out->found, "prefill", run->prompt_seconds,
                predict_step(&rates, prompt_shape(run)).seconds);
}

static void judge_load(const system_load *load, exam *out) {
    check_load(&out->found, load, &out->cpus, probe_threads(out), load->seconds);
}

static bool try_model(brisk_engine *engine, const system_load *probes_load, exam *out,
                      brisk_error *error) {
    predictor rates;
    trial run;
    if (!predictor_init(&rates, engine, probe_threads(out), out->bandwidth, &ARITHMETIC_PROBE,
                        error) ||
        !trial_run(engine, probe_threads(out), &run, error))
        return false;
    if (run.bandwidth.mean > 0)
        rates.bandwidth = out->bandwidth = run.bandwidth.mean;
    if (engine_uses_gpu(engine))
        rates.gpu_bandwidth = out->gpu_bandwidth;
    record_trial(engine, &rates, &run, &out->model);
    judge_load(run.load.seconds >= SHORTEST_LOAD_SECONDS ? &run.load : probes_load, out);
    judge_trial(rates, &run, out);
    return true;
}

static bool examine_model(const exam_request *request, const system_load *probes_load, exam *out,
                          brisk_error *error) {
    brisk_options options = request->engine;
    options.cache_dir = NULL;      // the trial's prompts are not worth keeping
    if (out->gpu_bandwidth == 0) { // a GPU that cannot be used is a finding of its own
        options.device = "cpu";
        options.gpu_layers = 0;
    }
    brisk_error failure = {0};
    brisk_engine *engine = brisk_engine_open(request->model, &options, &failure);
    if (engine) {
        check_fit(&out->found, &engine->fit, &engine->info, options.context_tokens > 0);
        check_offload(&out->found, &engine->gpu_failure, &engine->fit, engine->config.cpu_layers);
        out->model_ran = try_model(engine, probes_load, out, &failure);
        brisk_engine_close(engine);
    }
    if (failure.status == BRISK_CANCELLED)
        return error_set(error, BRISK_CANCELLED, "%s", failure.message);
    if (!out->model_ran)
        check_failure(&out->found, &failure);
    return true;
}

bool exam_run(const exam_request *request, exam *out, brisk_error *error) {
    *out = (exam){0};
    device_choice choice;
    system_load load;
    if (!device_parse(request->engine.device, &choice, error) || !survey(request, out, error))
        return false;
    examine_gpus(request, choice, out);
    if (!probe_machine(out, &load, error) ||
        (request->model && !examine_model(request, &load, out, error)))
        return false;
    if (!out->model_ran)
        judge_load(&load, out);
    return true;
}
