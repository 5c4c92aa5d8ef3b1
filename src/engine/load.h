// Finding and reading an engine's model, with its adapters and its draft model.
#pragma once

#include "engine/engine.h"

// *start_time is when the model's files were at hand, after any download. What has been loaded
// stays in the engine whatever the result.
bool engine_load(brisk_engine *engine, const char *name, const brisk_options *options,
                 double *start_time, brisk_error *error);
