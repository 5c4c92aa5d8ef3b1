// The figures of a benchmark, worked out from timelines alone: no clock is read here.
#pragma once

#include "bench/driver.h"

// Token counts are for one request. Each mean is followed by its p50, p95 and p99.
typedef enum figure_id {
    FIGURE_REQUESTS,
    FIGURE_PROMPT_TOKENS,
    FIGURE_CACHED_TOKENS,
    FIGURE_IMAGE_TOKENS,
    FIGURE_ENCODED_TILES,
    FIGURE_DRAFTED_TOKENS,
    FIGURE_ACCEPTED_TOKENS,
    FIGURE_OUTPUT_TOKENS,
    FIGURE_SECONDS,
    FIGURE_ENCODE,
    FIGURE_FIRST,
    FIGURE_FIRST_P50,
    FIGURE_FIRST_P95,
    FIGURE_FIRST_P99,
    FIGURE_SECOND,
    FIGURE_SECOND_P50,
    FIGURE_SECOND_P95,
    FIGURE_SECOND_P99,
    FIGURE_CHUNK_GAP,
    FIGURE_PREFILL_RATE,
    FIGURE_PREFILL_SPREAD,
    FIGURE_STREAM_RATE,
    FIGURE_DECODE_RATE,
    FIGURE_DECODE_SPREAD,
    FIGURE_OUTPUT_RATE,
    FIGURE_REQUEST_RATE,
    // The rest are known only inside the engine.
    FIGURE_FIRST_FORWARD,
    FIGURE_SECOND_FORWARD,
    FIGURE_TOKENIZE,
    FIGURE_DETOKENIZE,
    FIGURE_HOST,
    FIGURE_HOST_TOKEN, // followed by its parts, in the order of host_part
    FIGURE_HOST_SCHEDULE,
    FIGURE_HOST_DRAFT,
    FIGURE_HOST_BATCH,
    FIGURE_HOST_SAMPLE,
    FIGURE_HOST_DETOKENIZE,
    FIGURE_HOST_EVENT,
    FIGURE_BANDWIDTH,
    FIGURE_BANDWIDTH_SHARE,
    FIGURE_COUNT,
} figure_id;

#define FIGURE_REMOTE_REASON "a client cannot see inside a server"

// Has either a finite value or a reason.
typedef struct bench_figure {
    double value;
    char reason[128];
} bench_figure;

typedef struct bench_figures {
    bench_figure of[FIGURE_COUNT];
} bench_figures;

typedef struct figure_setting {
    bool is_local;
    bool is_warm;             // some prompts are meant to come from a cache
    bench_figure memory_rate; // the machine's, in GB/s
} figure_setting;

// Over all the runs together. False without memory.
bool bench_figures_of(const bench_run *runs, size_t run_count, const figure_setting *setting,
                      bench_figures *out);

// Its name in JSON.
const char *figure_key(figure_id id);
bench_figure figure_known(double value);
bench_figure figure_unknown(const char *format, ...) PRINTF_LIKE(1, 2);
bool figure_is_known(const bench_figure *figure);
// Keeps the reason of one that is unknown.
bench_figure figure_scaled(bench_figure figure, double factor);
