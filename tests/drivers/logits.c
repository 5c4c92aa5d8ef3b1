// Writes a model's logits for each of the given tokens to standard output, as rows of f32.
//
//     logits [-b ref|cpu|cuda] [-k KERNELS] [-n CHUNK] [-t THREADS] [-v KV_TYPE] [-q MIX]
//            [-c CONTEXT] [-a ADAPTER]... MODEL ID...
//
// The last adapter is the one that is used.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/backends.h"
#include "eval/runner.h"
#include "models/model.h"

static int32_t parse_number(const char *text) {
    return (int32_t)strtol(text, NULL, 10);
}

static bool write_logits(const plan *forward, const backend_class *class, backend_config config,
                         int32_t adapter, char **ids, brisk_error *error) {
    int32_t count = config.context_tokens;
    int32_t *tokens = calloc(count, sizeof *tokens);
    if (!tokens)
        return error_no_memory(error);
    for (int32_t i = 0; i < count; i++)
        tokens[i] = parse_number(ids[i]);
    runner run;
    bool ok = runner_open(&run, class, forward, config, error);
    run.adapter = adapter;
    for (int32_t start = 0; ok && start < count; start += config.max_rows) {
        int32_t end = MIN(start + config.max_rows, count);
        float *logits;
        ok = runner_step(&run, tokens, start, end, 0, &logits, error);
        if (ok)
            fwrite(logits, sizeof(float) * forward->vocabulary_size, end - start, stdout);
    }
    runner_close(&run);
    free(tokens);
    return ok;
}

int main(int argc, char **argv) {
    const backend_class *class = &cpu_backend;
    backend_config config = {.threads = 2, .max_rows = 256, .key_type = QUANT_F16};
    adapter_source adapters[MAX_ADAPTERS];
    model_options options = {.adapters = adapters};
    for (int option; (option = getopt(argc, argv, "b:k:n:t:v:q:c:a:")) != -1;) {
        if (option == 'b')
            class = strcmp(optarg, "ref") == 0    ? &ref_backend
                    : strcmp(optarg, "cuda") == 0 ? &cuda_backend
                                                  : &cpu_backend;
        else if (option == 'k')
            config.kernels = optarg;
        else if (option == 'n')
            config.max_rows = parse_number(optarg);
        else if (option == 't')
            config.threads = parse_number(optarg);
        else if (option == 'q')
            options.quant = optarg;
        else if (option == 'c')
            options.context_tokens = parse_number(optarg);
        else if (option == 'a' && options.adapter_count < MAX_ADAPTERS)
            adapters[options.adapter_count++] = (adapter_source){optarg, 1};
        else if (option != 'v' || !quant_type_from_name(optarg, &config.key_type))
            return 2;
    }
    if (class == &cuda_backend)
        config.gpu = cuda_driver_query().best;
    config.value_type = config.key_type;
    config.context_tokens = argc - optind - 1;
    if (config.context_tokens < 1)
        return 2;

    brisk_error error;
    model *loaded = model_open_plan(argv[optind], &options, &error);
    bool ok = loaded && write_logits(&loaded->forward, class, config, options.adapter_count,
                                     argv + optind + 1, &error);
    model_close(loaded);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
