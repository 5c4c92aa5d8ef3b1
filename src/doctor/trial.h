// A few seconds of real work on an idle engine, sized to fit however slow it is.
#pragma once

#include "base/error.h"
#include "base/load.h"

typedef struct trial {
    int32_t prompt_tokens;
    double prompt_seconds;
    int32_t decode_steps;
    int32_t decode_depth; // on average
    double decode_seconds;
    double decode_forward_seconds; // the model's part

    // Read between spells of decoding, so that both meet the same neighbours. All 0 if the model
    // leaves too little memory for that.
    struct {
        double mean, least, most;
    } bandwidth;

    system_load load; // over both phases
    system_load decode_load;
} trial;

bool trial_run(brisk_engine *engine, int probe_threads, trial *out, brisk_error *error);
