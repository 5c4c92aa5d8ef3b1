// Settings from the command line, for requests that do not give their own.
#pragma once

#include "brisk.h"

enum { PRESET_UNSET = INT32_MIN };

// NAN and PRESET_UNSET leave the model's own setting.
typedef struct presets {
    float temperature;
    float top_p;
    float min_p;
    float repeat_penalty;
    float presence_penalty;
    float frequency_penalty;
    int32_t top_k;
    int32_t repeat_last_n;
    int32_t max_tokens;
    int32_t keep_tokens; // not counting BOS
    int32_t min_moved_tokens;
    int64_t seed; // negative for a random one
    bool recompute;
} presets;

// Those that change nothing.
presets presets_none(void);
// They hold for the whole process. Call it before any thread makes a request; chosen is borrowed.
void presets_use(const presets *chosen);
// brisk_request_init, and then the presets in use.
void presets_init_request(const brisk_engine *engine, brisk_request *out);
