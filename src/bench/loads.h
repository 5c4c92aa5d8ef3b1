// Turning the options into loads: the rows of a report.
#pragma once

#include "bench/options.h"
#include "bench/prompts.h"

typedef enum workload {
    WORKLOAD_SYNTHETIC, // one request: `depth` cached tokens and `prefill` new ones
    WORKLOAD_CHAT,      // a growing history, after `depth` tokens of its own instructions
    WORKLOAD_AGENT,     // the same, but all conversations share the instructions
    WORKLOAD_PROMPTS,   // the user's own text
} workload;

typedef struct bench_load {
    workload kind;
    const user_prompt *prompt; // with WORKLOAD_PROMPTS
    int32_t index;             // of that prompt, or else of the load
    int32_t prefill;           // new tokens in each turn
    int32_t decode;
    int32_t depth;
    int32_t turns;
    int32_t conversations; // in each iteration
    int32_t streams;       // how many are under way at once; 0 with a rate
    double rate;           // how many arrive in a second, on average
    char label[112];       // what sets it apart from the other loads
} bench_load;

typedef struct bench_loads {
    bench_load *items;
    size_t count;
    size_t capacity;
    user_prompts prompts;
    char common[160]; // what they all share, as a phrase
} bench_loads;

// Refuses options that contradict each other.
bool bench_options_check(const bench_options *options, brisk_error *error);
// Free them even after a failure.
bool bench_loads_make(const bench_options *options, bench_loads *out, brisk_error *error);
void bench_loads_free(bench_loads *loads);

const char *workload_name(workload kind);
// Whether some of its prompts are meant to come from a cache.
bool bench_load_is_warm(const bench_load *load);
bool bench_load_has_images(const bench_load *load);
