#include "engine/load.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/hub.h"

static bool load_embedding_model(brisk_engine *engine, const char *path,
                                 const brisk_options *options, brisk_error *error) {
    if (options->generates)
        return error_field(error, "model",
                           "%s is for embedding or reranking, and cannot generate text; "
                           "'brisk serve' gives it /v1/embeddings or /v1/rerank",
                           engine->name);
    if (options->draft_model || options->cache_dir || options->adapter_count > 0)
        return error_field(error, "model",
                           "an embedding model takes no draft model, cache directory or adapter");
    model_options wanted = {.quant = options->quant, .context_tokens = options->context_tokens};
    engine->embeds = embedding_open(path, &wanted, options->pooling, error);
    engine->loaded = engine->embeds ? engine->embeds->body : NULL;
    return engine->embeds != NULL;
}

static bool load_language_model(brisk_engine *engine, const char *path,
                                const brisk_options *options, brisk_error *error) {
    if (!adapter_list_resolve(&engine->adapters, options, engine->name, error))
        return false;
    model_options wanted = {.quant = options->quant,
                            .chat_template = options->chat_template,
                            .sees = true,
                            .projector = options->projector,
                            .image_tokens = options->max_image_tokens,
                            .context_tokens = options->context_tokens,
                            .adapters = engine->adapters.sources,
                            .adapter_count = engine->adapters.count};
    engine->loaded = model_open(path, &wanted, error);
    return engine->loaded != NULL;
}

static bool load_model(brisk_engine *engine, const char *name, const brisk_options *options,
                       double *start_time, brisk_error *error) {
    hub_options hub = {.progress = options->progress, .progress_user = options->progress_user};
    char *path = hub_resolve(name, &hub, error);
    if (!path)
        return false;
    *start_time = clock_seconds();
    engine->name = options->alias ? strdup(options->alias) : name_from_source(name, path);
    bool loaded = !engine->name ? error_no_memory(error)
                  : options->embeds || embedding_model_is_at(path)
                      ? load_embedding_model(engine, path, options, error)
                      : load_language_model(engine, path, options, error);
    free(path);
    return loaded;
}

static bool load_draft(brisk_engine *engine, const brisk_options *options, brisk_error *error) {
    if (!options->draft_model)
        return true;
    hub_options hub = {.progress = options->progress, .progress_user = options->progress_user};
    char *path = hub_resolve(options->draft_model, &hub, error);
    // Only a folder's weights are sure to be floats, which can be quantised.
    bool is_folder = path && path_kind_of(path) == PATH_FOLDER;
    model_options wanted = {.quant = is_folder ? options->quant : NULL,
                            .chat_template = "chatml",
                            .context_tokens = options->context_tokens};
    engine->draft = path ? model_open(path, &wanted, error) : NULL;
    free(path);
    return engine->draft && draft_model_suits(engine->draft, engine->loaded, error);
}

bool engine_load(brisk_engine *engine, const char *name, const brisk_options *options,
                 double *start_time, brisk_error *error) {
    return load_model(engine, name, options, start_time, error) &&
           load_draft(engine, options, error);
}
