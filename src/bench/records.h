// One iteration of one load as llm_bench records it, for the CSV and JSON reports.
#pragma once

#include "bench/report.h"

typedef enum record_field {
    RECORD_INPUT_SIZE,
    RECORD_INFER_COUNT,
    RECORD_GENERATION_TIME,
    RECORD_OUTPUT_SIZE,
    RECORD_LATENCY,
    RECORD_FIRST,
    RECORD_SECOND,
    RECORD_PEAK_MEMORY,
    RECORD_PRIVATE_MEMORY,
    RECORD_SHARED_MEMORY,
    RECORD_FIRST_FORWARD,
    RECORD_SECOND_FORWARD,
    RECORD_TOKENIZE,
    RECORD_DETOKENIZE,
    // llm_bench lacks the rest.
    RECORD_CACHED_SIZE,
    RECORD_SECOND_P50,
    RECORD_SECOND_P95,
    RECORD_SECOND_P99,
    RECORD_PREFILL_RATE,
    RECORD_STREAM_RATE,
    RECORD_DECODE_RATE,
    RECORD_HOST,
    RECORD_BANDWIDTH,
    RECORD_BANDWIDTH_SHARE,
    RECORD_ENCODE,
    RECORD_FIELD_COUNT,
} record_field;

typedef struct record_name {
    const char *csv;
    const char *json;
} record_name;

extern const record_name record_names[RECORD_FIELD_COUNT];

typedef struct bench_record {
    bench_figure of[RECORD_FIELD_COUNT];
} bench_record;

typedef enum record_summary { SUMMARY_MEAN, SUMMARY_LEAST, SUMMARY_MEDIAN } record_summary;

// These two return false without memory.
bool record_of_run(const bench_report *report, const bench_result *result, size_t iteration,
                   bench_record *out);
// Over the iterations after the warm-ups of `count` results. There must be some.
bool record_of_summary(const bench_report *report, const bench_result *results, size_t count,
                       record_summary summary, bench_record *out);

typedef struct short_text {
    char text[40];
} short_text;

// In UTC, as ISO 8601.
short_text record_time(struct timespec time);
// Appends each reply's MD5, in quotes and with commas between.
void record_write_digests(const bench_run *run, char quote, buffer *out);
