#include "doctor/exam.h"

#include <stdio.h>

#include "backend/cpu/kernels.h"
#include "base/cpu_features.h"
#include "doctor/causes.h"
#include "doctor/predict.h"
#include "doctor/trial.h"
#include "engine/engine.h"

static const probe_control BANDWIDTH_PROBE = {.seconds = 0.6};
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
    if (!probe_bandwidth(best.threads, &BANDWIDTH_PROBE, &out->bandwidth, error) ||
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

static phase_speed compare(const predictor *rates, step_shape shape, int32_t steps,
                           double seconds) {
    prediction step = predict_step(rates, shape);
    return (phase_speed){.tokens = shape.tokens * steps,
                         .predicted = shape.tokens / step.seconds,
                         .measured = shape.tokens * steps / seconds,
                         .memory_bound = step.memory_bound};
}

static void record_trial(const brisk_engine *engine, const predictor *rates, const trial *run,
                         model_exam *out) {
    step_shape prompt = {.streams = 1, .tokens = run->prompt_tokens};
    step_shape token = {1, 1, .depth = run->prompt_tokens + run->decode_steps / 2};
    *out = (model_exam){
        .context_tokens = engine->info.context_tokens,
        .token_bytes = cost_of_engine_step(engine, token).bytes,
        .prefill = compare(rates, prompt, 1, run->prompt_seconds),
        .decode = compare(rates, token, run->decode_steps, run->decode_seconds),
        .host_seconds = (run->decode_seconds - run->decode_forward_seconds) / run->decode_steps,
    };
    snprintf(out->name, sizeof out->name, "%s", engine->info.name);
}

// Replaces the probes' load with the trial's, if that ran for long enough to tell.
static bool try_model(brisk_engine *engine, exam *out, system_load *load, brisk_error *error) {
    predictor rates;
    trial run;
    if (!predictor_init(&rates, engine, probe_threads(out), out->bandwidth, &ARITHMETIC_PROBE,
                        error) ||
        !trial_run(engine, &run, error))
        return false;
    record_trial(engine, &rates, &run, &out->model);
    check_paging(&out->found, &run.decode_load, run.decode_steps);
    check_host(&out->found, out->model.host_seconds, run.decode_forward_seconds / run.decode_steps);
    if (run.load.seconds >= SHORTEST_LOAD_SECONDS)
        *load = run.load;
    return true;
}

static bool examine_model(const exam_request *request, exam *out, system_load *load,
                          brisk_error *error) {
    brisk_options options = request->engine;
    options.cache_dir = NULL; // the trial's prompts are not worth keeping
    brisk_error failure = {0};
    brisk_engine *engine = brisk_engine_open(request->model, &options, &failure);
    if (engine) {
        check_fit(&out->found, &engine->fit, &engine->info, options.context_tokens > 0);
        out->model_ran = try_model(engine, out, load, &failure);
        brisk_engine_close(engine);
    }
    if (failure.status == BRISK_CANCELLED)
        return error_set(error, BRISK_CANCELLED, "%s", failure.message);
    if (!out->model_ran)
        check_failure(&out->found, &failure);
    return true;
}

static void check_phase(findings *out, const char *name, const phase_speed *phase, double rows) {
    check_speed(out, name, rows / phase->measured, rows / phase->predicted);
}

bool exam_run(const exam_request *request, exam *out, brisk_error *error) {
    *out = (exam){0};
    device_choice choice;
    system_load load;
    if (!device_parse(request->device, &choice, error) || !survey(request, out, error) ||
        !probe_machine(out, &load, error) ||
        (request->model && !examine_model(request, out, &load, error)))
        return false;
    check_load(&out->found, &load, &out->cpus, probe_threads(out), load.seconds);
    if (out->model_ran) {
        check_phase(&out->found, "decoding", &out->model.decode, 1);
        check_phase(&out->found, "prefill", &out->model.prefill, out->model.prefill.tokens);
    }
    // Last, since starting the driver takes address space that serving would not.
    out->gpus = gpu_list("");
    out->cuda = cuda_state_probe(&out->gpus);
    check_gpus(&out->found, &out->gpus, &out->cuda, choice, request->gpu_layers);
    return true;
}
