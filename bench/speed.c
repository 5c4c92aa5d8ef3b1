// Times the CPU backend on random tokens, as llama-bench times its engine: no sampling, a cold
// prompt cache, one short untimed run first. compare.py drives it.
//
//     speed MODEL THREADS KERNELS REPEATS TEST...
//
// KERNELS may be "auto". A TEST is "bandwidth", or PROMPT,DECODE,STREAMS: that many streams each
// take a prompt of PROMPT tokens and then decode DECODE more together. Prints one JSON line a run.
#include <stdio.h>
#include <stdlib.h>

#include "backend/backends.h"
#include "base/clock.h"
#include "doctor/probe.h"
#include "models/model.h"

enum { MAX_ROWS = 512, MAX_STREAMS = 64, MAX_PAGES = 1024, WARM_UP_ROWS = 16 };

typedef struct test {
    int prompt;
    int decode;
    int streams;
} test;

static brisk_error error;

static void require(bool succeeded) {
    if (!succeeded) {
        fprintf(stderr, "speed: %s\n", error.message);
        exit(1);
    }
}

// Reads `count` positive-or-zero integers, separated by commas.
static void parse_numbers(const char *text, int count, int *numbers) {
    const char *at = text;
    for (int i = 0; i < count; i++) {
        char *end;
        long number = strtol(at, &end, 10);
        bool valid = end > at && *end == (i + 1 < count ? ',' : '\0') && number >= 0 &&
                     number <= MAX_PAGES * KV_PAGE_TOKENS;
        require(valid || error_field(&error, "", "\"%s\" is not %d numbers", text, count));
        numbers[i] = (int)number;
        at = end + 1;
    }
}

static void time_bandwidth(int threads, int repeats) {
    for (int i = 0; i < repeats; i++) {
        double bytes_per_second;
        require(probe_bandwidth(threads, NULL, &bytes_per_second, &error));
        printf("{\"bytes_per_second\": %.0f}\n", bytes_per_second);
    }
}

// Each of `count` streams, from `first` on, takes `rows` more tokens in one step.
static void step(backend *cpu, const plan *forward, test load, int first, int count, int position,
                 int rows, bool output) {
    static kv_run runs[MAX_PAGES];
    static uint32_t seed;
    int32_t tokens[MAX_ROWS], outputs[MAX_STREAMS];
    batch_span spans[MAX_STREAMS];
    int pages = DIV_UP(load.prompt + load.decode, KV_PAGE_TOKENS);
    for (int page = first * pages; page < (first + count) * pages; page++)
        runs[page] = (kv_run){.page = page, .length = KV_PAGE_TOKENS};
    for (int s = 0; s < count; s++) {
        spans[s] =
            (batch_span){s * rows, rows, position, &runs[(first + s) * pages], pages, first + s};
        outputs[s] = (s + 1) * rows - 1;
    }
    for (int row = 0; row < count * rows; row++) {
        seed = seed * 1664525 + 1013904223;
        tokens[row] = (int32_t)((seed >> 8) % (uint32_t)forward->vocabulary_size);
    }
    batch work = {tokens, count * rows, spans, count, outputs, output ? count : 0, NULL, 0};
    require(cpu->class->submit(cpu, &work, &error) && cpu->class->wait(cpu, &error));
}

static double prefill_speed(backend *cpu, const plan *forward, test load) {
    double start = clock_seconds();
    for (int stream = 0; stream < load.streams; stream++)
        for (int at = 0; at < load.prompt; at += MAX_ROWS)
            step(cpu, forward, load, stream, 1, at, MIN(load.prompt - at, MAX_ROWS),
                 at + MAX_ROWS >= load.prompt);
    return load.prompt * load.streams / (clock_seconds() - start);
}

static double decode_speed(backend *cpu, const plan *forward, test load) {
    double start = clock_seconds();
    for (int i = 0; i < load.decode; i++)
        step(cpu, forward, load, 0, load.streams, load.prompt + i, 1, true);
    return load.decode * load.streams / (clock_seconds() - start);
}

static size_t op_weight_bytes(const op *next) {
    size_t size = 0;
    for (int m = 0; next->kind == OP_PROJECT && m < next->project.matrix_count; m++)
        size += tensor_size(next->project.matrices[m]);
    if (next->kind != OP_EXPERTS)
        return size;
    const experts_op *experts = &next->experts;
    size = tensor_size(experts->gates) + tensor_size(experts->ups) + tensor_size(experts->downs);
    return size / (size_t)experts->count * (size_t)experts->chosen;
}

// The file's bytes that a decode step must read.
static size_t weight_bytes(const plan *forward) {
    size_t size = 0;
    for (int i = 0; i < forward->op_count; i++)
        size += op_weight_bytes(&forward->ops[i]);
    return size;
}

static void time_model(backend *cpu, const plan *forward, const char *text, int repeats) {
    int numbers[3];
    parse_numbers(text, 3, numbers);
    test load = {numbers[0], numbers[1], numbers[2]};
    bool fits = load.streams >= 1 && load.streams <= MAX_STREAMS &&
                DIV_UP(load.prompt + load.decode, KV_PAGE_TOKENS) * load.streams <= MAX_PAGES;
    require(fits || error_field(&error, "", "test %s is too large", text));
    test warm_up = {MIN(load.prompt, WARM_UP_ROWS), MIN(load.decode, 1), load.streams};
    prefill_speed(cpu, forward, warm_up);
    decode_speed(cpu, forward, warm_up);
    for (int i = 0; i < repeats; i++) {
        double prefill = prefill_speed(cpu, forward, load);
        double decode = decode_speed(cpu, forward, load);
        printf("{\"test\": \"%s\", \"kernels\": \"%s\", \"prefill\": %.2f, \"decode\": %.2f, "
               "\"weight_bytes\": %zu}\n",
               text, cpu->kernels, prefill, decode, weight_bytes(forward));
    }
}

int main(int argc, char **argv) {
    require(argc > 5 || error_field(&error, "", "usage: MODEL THREADS KERNELS REPEATS TEST..."));
    int repeats;
    backend_config config = {.kernels = strcmp(argv[3], "auto") == 0 ? NULL : argv[3],
                             .max_rows = MAX_ROWS,
                             .max_outputs = MAX_STREAMS,
                             .context_tokens = MAX_PAGES * KV_PAGE_TOKENS,
                             .kv_pages = MAX_PAGES,
                             .states = MAX_STREAMS,
                             .key_type = QUANT_F16,
                             .value_type = QUANT_F16};
    parse_numbers(argv[2], 1, &config.threads);
    parse_numbers(argv[4], 1, &repeats);
    model *loaded = model_open_weights(argv[1], NULL, &error);
    require(loaded);
    backend *cpu = cpu_backend.open(&loaded->forward, &config, &error);
    require(cpu);
    for (int i = 5; i < argc; i++) {
        if (strcmp(argv[i], "bandwidth") == 0)
            time_bandwidth(config.threads, repeats);
        else
            time_model(cpu, &loaded->forward, argv[i], repeats);
    }
    cpu->class->close(cpu);
    model_close(loaded);
    return 0;
}
