// Opening and closing an engine, and the public functions that only read it.
#include "engine/engine.h"

#include <stdlib.h>

#include "backend/backends.h"
#include "base/clock.h"
#include "base/cpu_features.h"
#include "base/log.h"
#include "engine/device.h"
#include "engine/embed_fit.h"
#include "engine/load.h"
#include "engine/report.h"
#include "engine/sized.h"

enum { MAX_ROWS = 512, MAX_OUTPUTS = 64, MAX_THREADS = 1024, DEFAULT_STEP_BUDGET_MS = 75 };

const char *brisk_version(void) {
    return BRISK_VERSION;
}

void brisk_options_init(brisk_options *options, size_t size) {
    brisk_options defaults = {0};
    sized_write(options, size, &defaults, sizeof defaults);
}

// Leaves max_draft_tokens at 0 if speculation is off.
static bool read_step_options(brisk_options *options, brisk_error *error) {
    const char *mode = options->speculation ? options->speculation : "auto";
    bool off = strcmp(mode, "off") == 0;
    if (!off && strcmp(mode, "auto") != 0)
        return error_field(error, "speculation", "speculation must be auto or off");
    if (off && options->draft_model)
        return error_field(error, "draft_model", "a draft model is of no use with speculation off");
    if (options->max_draft_tokens < 0 || options->step_budget_ms < 0)
        return error_field(error,
                           options->step_budget_ms < 0 ? "step_budget_ms" : "max_draft_tokens",
                           "the step budget and the most tokens to draft cannot be negative");
    if (options->max_draft_tokens == 0)
        options->max_draft_tokens = DEFAULT_DRAFT_TOKENS;
    options->max_draft_tokens = off ? 0 : MIN(options->max_draft_tokens, MAX_DRAFT_TOKENS);
    if (options->step_budget_ms == 0)
        options->step_budget_ms = DEFAULT_STEP_BUDGET_MS;
    return true;
}

static bool read_options(const brisk_options *given, brisk_options *options, backend_config *config,
                         brisk_error *error) {
    if (given && !sized_read(options, sizeof *options, given, "brisk_options", error))
        return false;
    if (options->context_tokens < 0 || options->context_tokens > FIT_MAX_CONTEXT)
        return error_field(error, "context_tokens",
                           "the context must be from 1 to %d tokens, or 0 for the model's own",
                           FIT_MAX_CONTEXT);
    if (options->max_image_tokens < 0 || options->max_image_tokens > VISION_MAX_TOKENS)
        return error_field(error, "max_image_tokens",
                           "an image's tokens must be from 1 to %d, or 0 to leave it to brisk",
                           VISION_MAX_TOKENS);
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return error_field(error, "threads",
                           "threads must be from 1 to %d, or 0 to leave it to brisk", MAX_THREADS);
    if (options->cpu_expert_layers < 0)
        return error_field(error, "cpu_expert_layers", "a number of layers cannot be negative");
    options->embeds |= options->pooling != NULL;
    if (options->embeds && options->generates)
        return error_field(error, "embeds", "one engine cannot both embed and generate");
    *config = (backend_config){
        .threads = options->threads,
        .kernels = options->kernels,
        .max_rows = MAX_ROWS,
        .max_outputs = MAX_OUTPUTS,
        .cpu_expert_layers = options->cpu_expert_layers,
    };
    return read_step_options(options, error) &&
           backend_config_set_kv_types(config, options->key_type, options->value_type, error);
}

static bool wants_reference(const brisk_options *options) {
    return options->kernels && strcmp(options->kernels, "reference") == 0;
}

static bool choose_device(const brisk_options *options, device_choice *choice, cuda_device *gpu,
                          brisk_error *error) {
    if (!device_parse(options->device, choice, error))
        return false;
    if (*choice == DEVICE_AUTO && wants_reference(options))
        *choice = DEVICE_CPU;
    return device_choose(*choice, options->gpu_layers, gpu, error);
}

static bool open_disk(brisk_engine *engine, brisk_options *options, brisk_error *error) {
    if (!options->cache_dir)
        return options->cache_dir_bytes == 0 ||
               error_field(error, "cache_dir", "there is a size but no cache directory; name one");
    if (!*options->cache_dir)
        return error_field(error, "cache_dir", "the cache directory needs a name");
    if (options->cache_dir_bytes < 0)
        return error_field(error, "cache_dir_bytes", "the cache directory's size is negative");
    if (options->cache_dir_bytes == 0)
        options->cache_dir_bytes = DISK_CACHE_DEFAULT_CAP;
    engine->disk = disk_cache_open(options->cache_dir, options->cache_dir_bytes, error);
    return engine->disk != NULL;
}

// The two kinds of start return the backend that they have opened.
static const backend *start_generating(brisk_engine *engine, fit_request request,
                                       backend_config *config, startup_report *report,
                                       brisk_error *error) {
    const model *loaded = engine->loaded;
    if ((loaded->eyes && !tower_fit(loaded->eyes, request.class, config, &request.available,
                                    &report->tower, error)) ||
        !fit_memory(&request, config, &report->fit, error))
        return NULL;
    step_setup setup = {request.class,
                        loaded,
                        *config,
                        report->tower,
                        engine->disk,
                        engine->draft,
                        report->options->step_budget_ms / 1e3};
    engine->loop = step_loop_start(&setup, error);
    if (!engine->loop || !request_rules_init(&engine->rules, loaded, config->context_tokens,
                                             report->options->context_shift, error))
        return NULL;
    if (loaded->eyes &&
        !(engine->rules.pictures = picture_store_new(loaded->eyes, report->tower.store_bytes))) {
        error_no_memory(error);
        return NULL;
    }
    engine->rules.most_drafts = report->options->max_draft_tokens;
    return step_loop_backend(engine->loop);
}

static const backend *start_embedding(brisk_engine *engine, fit_request request,
                                      backend_config *config, startup_report *report,
                                      brisk_error *error) {
    if (embed_fit(engine->embeds, &request, config, &report->fit, error))
        engine->embedding_loop = embedder_start(engine->embeds, request.class, config, error);
    return engine->embedding_loop ? embedder_backend(engine->embedding_loop) : NULL;
}

static brisk_info describe(const brisk_engine *engine, const backend *device,
                           const backend_config *config) {
    const model *loaded = engine->loaded;
    brisk_info info = {
        .name = engine->name,
        .path = store_path(loaded->files),
        .device = config->cpu_layers > 0 ? "GPU and CPU" : device->class->device,
        .kernels = device->kernels,
        .threads = config->threads,
        .context_tokens = config->context_tokens,
        .trained_context_tokens = loaded->trained_context_tokens,
        .vocabulary_size = loaded->forward.vocabulary_size,
        .projector = loaded->eyes ? store_path(loaded->eyes->files) : NULL,
        .adapters = (const char *const *)engine->adapters.names,
        .adapter_count = (size_t)engine->adapters.count,
    };
    const embedding_model *embeds = engine->embeds;
    if (embeds) {
        info.task = embeds->pooling == POOLING_RANK ? BRISK_TASK_RERANK : BRISK_TASK_EMBED;
        info.embedding_size = info.task == BRISK_TASK_EMBED ? embeds->width : 0;
        info.pooling = pooling_name(embeds->pooling);
        info.vocabulary_size = tokenizer_size(loaded->vocabulary);
    }
    return info;
}

static bool start(brisk_engine *engine, const backend_class *class, backend_config *config,
                  startup_report *report, brisk_error *error) {
    const model *loaded = engine->loaded;
    report->cpu_features = cpu_features();
    report->cpus = machine_probe_cpus();
    report->available_memory = machine_available_memory();
    if (config->threads == 0)
        config->threads = report->cpus.threads;
    config->cpu_expert_layers = MIN(config->cpu_expert_layers, loaded->forward.layers);
    fit_request request = {
        .class = class,
        .model = &loaded->forward,
        .draft = engine->draft ? &engine->draft->forward : NULL,
        .trained_context = loaded->trained_context_tokens,
        .asked_context = report->options->context_tokens,
        .available = report->available_memory,
        .gpu_layers = report->options->gpu_layers,
    };
    const backend *device = (engine->embeds ? start_embedding : start_generating)(
        engine, request, config, report, error);
    if (!device)
        return false;
    engine->rules.loaded = loaded;
    engine->rules.adapters = &engine->adapters;
    engine->info = describe(engine, device, config);
    engine->config = *config;
    engine->config.kernels = class == &cuda_backend ? NULL : engine->info.kernels;
    engine->fit = report->fit;
    report->info = &engine->info;
    report->loaded = loaded;
    report->kernels_reason = device->kernels_reason;
    report->disk = engine->disk;
    report->config = &engine->config;
    return true;
}

// A GPU that was not asked for by name, and cannot run the model, gives way to the CPU.
static bool start_on_best(brisk_engine *engine, device_choice choice, backend_config config,
                          startup_report *report, brisk_error *error) {
    if (config.gpu.capability > 0) {
        backend_config on_gpu = config;
        brisk_error failure;
        if (start(engine, &cuda_backend, &on_gpu, report, &failure))
            return true;
        if (choice == DEVICE_CUDA || engine->loop) {
            if (error)
                *error = failure;
            return false;
        }
        log_warning("THE GPU WILL NOT BE USED: %s", failure.message);
        engine->gpu_failure = failure;
        config.gpu = (cuda_device){0};
    }
    return start(engine, wants_reference(report->options) ? &ref_backend : &cpu_backend, &config,
                 report, error);
}

brisk_engine *engine_open_on(const backend_class *class, const char *name,
                             const brisk_options *options, brisk_error *error) {
    if (!name || !*name) {
        error_field(error, "model", "name a GGUF file, a model folder or owner/repo");
        return NULL;
    }
    brisk_options chosen = {0};
    backend_config config = {0};
    device_choice choice = DEVICE_CPU;
    if (!read_options(options, &chosen, &config, error) ||
        (!class && !choose_device(&chosen, &choice, &config.gpu, error)))
        return NULL;
    brisk_engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        error_no_memory(error);
        return NULL;
    }
    startup_report report = {.options = &chosen};
    double start_time = 0;
    if (!open_disk(engine, &chosen, error) ||
        !engine_load(engine, name, &chosen, &start_time, error) ||
        !(class ? start(engine, class, &config, &report, error)
                : start_on_best(engine, choice, config, &report, error))) {
        brisk_engine_close(engine);
        return NULL;
    }
    if (engine->embeds)
        chosen.max_draft_tokens = 0;
    report.seconds = clock_seconds() - start_time;
    report_startup(&report);
    return engine;
}

brisk_engine *brisk_engine_open(const char *name, const brisk_options *options,
                                brisk_error *error) {
    return engine_open_on(NULL, name, options, error);
}

void brisk_engine_close(brisk_engine *engine) {
    if (!engine)
        return;
    step_loop_stop(engine->loop);
    embedder_stop(engine->embedding_loop);
    disk_cache_close(engine->disk);
    request_rules_free(&engine->rules);
    if (engine->embeds)
        embedding_close(engine->embeds);
    else
        model_close(engine->loaded);
    model_close(engine->draft);
    adapter_list_free(&engine->adapters);
    free(engine->name);
    free(engine);
}

const brisk_info *brisk_engine_info(const brisk_engine *engine) {
    return &engine->info;
}

bool engine_does(const brisk_engine *engine, brisk_task task, brisk_error *error) {
    static const char *const USES[] = {
        [BRISK_TASK_GENERATE] = "generates text",
        [BRISK_TASK_EMBED] = "makes embeddings, at /v1/embeddings",
        [BRISK_TASK_RERANK] = "reranks, at /v1/rerank",
    };
    static const char *const FIXES[] = {
        [BRISK_TASK_GENERATE] = "to generate text, serve a chat model without --embeddings",
        [BRISK_TASK_EMBED] = "for embeddings, serve a model such as "
                             "sentence-transformers/all-MiniLM-L6-v2, or a chat model with "
                             "--embeddings",
        [BRISK_TASK_RERANK] =
            "to rerank, serve a model such as cross-encoder/ms-marco-MiniLM-L6-v2",
    };
    return engine->info.task == task || error_field(error, "model", "this model only %s; %s",
                                                    USES[engine->info.task], FIXES[task]);
}

void brisk_engine_stats(const brisk_engine *engine, brisk_stats *stats, size_t size) {
    brisk_stats current =
        engine->loop ? step_loop_stats(engine->loop) : embedder_stats(engine->embedding_loop);
    sized_write(stats, size, &current, sizeof current);
}
