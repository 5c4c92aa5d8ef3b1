// A benchmark's results, and the formats that they are written in.
#pragma once

#include "base/file.h"
#include "bench/figures.h"

typedef struct bench_result {
    const bench_load *load;
    bench_run *runs; // the warm-up, and then each iteration
    size_t run_count;
    bench_figures figures; // without the warm-up, unless there is nothing else
} bench_result;

// All of its text is printable, though none of it is escaped.
typedef struct bench_report {
    bool is_local;
    char model[256];
    char place[256];
    char precision[32];
    char kernels[32];
    int32_t threads;
    bench_figure load_seconds;
    bench_figure peak_megabytes;
    bench_figure memory_rate; // the machine's, in GB/s

    const bench_loads *loads;
    int32_t iterations;
    bench_result *results; // of the loads that are complete
    size_t count;
    name_list notes; // what could mislead a reader
} bench_report;

void bench_report_name_target(bench_report *report, const bench_target *target);
// Works out the figures and the notes, once the runs and memory_rate are in.
bool bench_report_finish(bench_report *report, brisk_error *error);
void bench_report_free(bench_report *report);
void bench_result_free(bench_result *result);

// False without memory.
bool bench_report_run_figures(const bench_report *report, const bench_result *result,
                              size_t iteration, bench_figures *out);

// Each appends a whole document, or sets out->failed.
typedef void report_writer(const bench_report *report, buffer *out);
report_writer report_write_table, report_write_csv, report_write_json, report_write_html;
