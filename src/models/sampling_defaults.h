// The sampling settings that a model's publisher recommends.
#pragma once

#include "store/store.h"

// One that they left out is negative.
typedef struct sampling_defaults {
    float temperature;
    int32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
} sampling_defaults;

// From general.sampling.* or generation_config.json. A value that makes no sense is left out.
bool sampling_defaults_read(store *files, sampling_defaults *out, brisk_error *error);
