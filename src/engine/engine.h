// An open engine. Nothing here changes until it closes, so any thread may read it.
#pragma once

#include "engine/embedder.h"
#include "engine/fit.h"
#include "engine/step_loop.h"

struct brisk_engine {
    brisk_info info;
    char *name;
    model *loaded;
    model *draft; // or NULL
    adapter_list adapters;
    request_rules rules;
    disk_cache *disk;        // or NULL
    step_loop *loop;         // NULL for an embedding model, which has the next two instead
    embedding_model *embeds; // it owns `loaded`
    embedder *embedding_loop;
    backend_config config;
    fit_result fit;
    brisk_error gpu_failure; // why a usable card could not take the model
};

static inline bool engine_uses_gpu(const brisk_engine *engine) {
    return engine->config.gpu.capability > 0;
}

// Fails, saying what the model can do instead, unless the engine has this task.
bool engine_does(const brisk_engine *engine, brisk_task task, brisk_error *error);

// brisk_engine_open on a given backend or, with NULL, on the one that the options choose.
brisk_engine *engine_open_on(const backend_class *class, const char *name,
                             const brisk_options *options, brisk_error *error);
