// An open engine. Nothing here changes until it closes, so any thread may read it.
#pragma once

#include "engine/fit.h"
#include "engine/step_loop.h"

struct brisk_engine {
    brisk_info info;
    char *name;
    model *loaded;
    model *draft; // or NULL
    request_rules rules;
    disk_cache *disk; // or NULL
    step_loop *loop;
    backend_config config;
    fit_result fit;
    brisk_error gpu_failure; // why a usable card could not take the model
};

static inline bool engine_uses_gpu(const brisk_engine *engine) {
    return engine->config.gpu.capability > 0;
}

// brisk_engine_open on a given backend or, with NULL, on the one that the options choose.
brisk_engine *engine_open_on(const backend_class *class, const char *name,
                             const brisk_options *options, brisk_error *error);
