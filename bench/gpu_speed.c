// Times the whole engine on a GPU, on Mistral 7B's shape with generated weights, beside the
// targets.
//
//     gpu_speed FOLDER [TFLOPS]
//
// FOLDER holds one model at a time, of up to 15 GB. TFLOPS is PyTorch's rate for bf16 products, as
// matmul_rate.py prints it; "tiny" in its place tries this program on a toy.
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/cuda/probe.h"
#include "base/clock.h"
#include "doctor/cost.h"
#include "engine/engine.h"
#include "support/byte_model.h"

enum { ROUNDS = 3, SHORT_PROMPT = 16, MOST_TOKENS = 2048 };

typedef struct workload {
    byte_model_shape shape;
    int32_t prefill;
    int32_t decode;
} workload;

static const workload MISTRAL = {
    {4096, 14336, 32, 8, 32, 32000, 4096, true, 0.02F}, MOST_TOKENS, 256};
static const workload TINY = {{256, 256, 4, 2, 1, 320, 128, true, 0.02F}, 32, 4};

static const struct {
    const char *name;
    quant_type type;
    quant_type fine_type;
    int bandwidth_target; // in percent
} FORMATS[] = {
    {"F16", QUANT_F16, QUANT_F16, 75},
    {"Q8_0", QUANT_Q8_0, QUANT_Q8_0, 75},
    {"Q4_K_M", QUANT_Q4_K, QUANT_Q6_K, 60},
};

static brisk_error error;

static void require(bool succeeded) {
    if (!succeeded) {
        fprintf(stderr, "gpu_speed: %s\n", error.message);
        exit(1);
    }
}

typedef struct timing {
    double seconds;
    double busy_seconds; // by the GPU's clock
} timing;

static timing time_request(brisk_engine *engine, int32_t prompt, int32_t reply) {
    static const int32_t tokens[MOST_TOKENS];
    brisk_request request;
    brisk_request_init(engine, &request, sizeof request);
    request.tokens = tokens;
    request.token_count = (size_t)prompt;
    request.max_tokens = reply;
    request.top_k = 40;
    request.ignore_eos = request.recompute = true;
    const backend *device = step_loop_backend(engine->loop);
    timing start = {clock_seconds(), device->busy_seconds};
    brisk_stream *stream = brisk_submit(engine, &request, &error);
    require(stream);
    for (const brisk_event *event;
         (event = brisk_stream_next(stream, -1))->kind != BRISK_EVENT_DONE;)
        require(event->kind != BRISK_EVENT_ERROR ||
                error_field(&error, "", "%s", event->error->message));
    brisk_stream_close(stream);
    return (timing){clock_seconds() - start.seconds, device->busy_seconds - start.busy_seconds};
}

static int compare_timings(const void *a, const void *b) {
    double first = ((const timing *)a)->seconds, second = ((const timing *)b)->seconds;
    return (first > second) - (first < second);
}

static timing median_request(brisk_engine *engine, int32_t prompt, int32_t reply) {
    timing rounds[ROUNDS];
    for (int i = 0; i < ROUNDS; i++)
        rounds[i] = time_request(engine, prompt, reply);
    qsort(rounds, ROUNDS, sizeof *rounds, compare_timings);
    return rounds[ROUNDS / 2];
}

static timing time_decoding_step(brisk_engine *engine, int32_t steps) {
    timing first = median_request(engine, SHORT_PROMPT, 1);
    timing all = median_request(engine, SHORT_PROMPT, 1 + steps);
    return (timing){(all.seconds - first.seconds) / steps,
                    (all.busy_seconds - first.busy_seconds) / steps};
}

static void *spin(void *stop) {
    while (!atomic_load((atomic_bool *)stop)) {
    }
    return NULL;
}

static void confine_threads(const cpu_set_t *cpus) {
    DIR *tasks = opendir("/proc/self/task");
    error_field(&error, "", "/proc/self/task cannot be read");
    require(tasks);
    for (const struct dirent *task; (task = readdir(tasks));)
        if (task->d_name[0] != '.')
            sched_setaffinity((pid_t)strtol(task->d_name, NULL, 10), sizeof *cpus, cpus);
    closedir(tasks);
}

// Every thread is held to one core, beside one that spins.
static timing time_on_a_shared_core(brisk_engine *engine, int32_t steps) {
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    confine_threads(&one);
    atomic_bool stop = false;
    pthread_t neighbour;
    require(pthread_create(&neighbour, NULL, spin, &stop) == 0 || error_no_memory(&error));
    timing step = time_decoding_step(engine, steps);
    stop = true;
    pthread_join(neighbour, NULL);
    confine_threads(&all);
    return step;
}

static void print_row(brisk_engine *engine, const workload *work, size_t format,
                      double torch_rate) {
    double bandwidth;
    require(cuda_probe_bandwidth(&engine->config.gpu, &bandwidth, &error));
    timing step = time_decoding_step(engine, work->decode);
    timing shared = time_on_a_shared_core(engine, work->decode);
    timing prefill = median_request(engine, work->prefill, 1);
    step_shape token = {1, 1, SHORT_PROMPT + work->decode / 2}, prompt = {1, work->prefill};
    double read_rate = cost_of_engine_step(engine, token).bytes / step.seconds;
    double teraflops = 2e-12 * cost_of_engine_step(engine, prompt).multiply_adds / prefill.seconds;
    printf("| %s | %.1f | %.0f%% of %.0f GB/s (%d%%) | %.1f%% | %.1f%% | %.0f | %.1f",
           FORMATS[format].name, 1 / step.seconds, 100 * read_rate / bandwidth, bandwidth / 1e9,
           FORMATS[format].bandwidth_target, 100 * (1 - step.busy_seconds / step.seconds),
           100 * (shared.seconds / step.seconds - 1), work->prefill / prefill.seconds, teraflops);
    if (torch_rate > 0)
        printf(", %.0f%% of PyTorch's (50%%)", 100 * teraflops / torch_rate);
    puts(" |");
    fflush(stdout);
}

int main(int argc, char **argv) {
    require(argc > 1 || error_field(&error, "", "usage: gpu_speed FOLDER [TFLOPS]"));
    const char *rate = argc > 2 ? argv[2] : "";
    workload work = strcmp(rate, "tiny") == 0 ? TINY : MISTRAL;
    char path[4096];
    snprintf(path, sizeof path, "%s/gpu_speed.gguf", argv[1]);
    puts("| Weights | Decode, tokens/s | Bandwidth (target) | Idle (under 3%) | Slower on a shared "
         "core (under 5%) | Prefill, tokens/s | TFLOP/s |\n|---|---|---|---|---|---|---|");
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        work.shape.type = FORMATS[i].type;
        work.shape.fine_type = FORMATS[i].fine_type;
        require(byte_model_write_shaped(path, &work.shape) ||
                error_field(&error, "", "%s cannot be written", path));
        brisk_options options = {sizeof options, .device = "cuda"};
        brisk_engine *engine = brisk_engine_open(path, &options, &error);
        unlink(path);
        require(engine);
        print_row(engine, &work, i, strtod(rate, NULL));
        brisk_engine_close(engine);
    }
    return 0;
}
