// The files that a benchmark writes. Each is replaced in one step, and only by a whole report.
#pragma once

#include "bench/report.h"
#include "store/store.h"

// Finds out, before a long run, whether each can be written without harming an input.
// model_files may be NULL.
bool bench_files_check(const bench_options *options, const store *model_files, brisk_error *error);
// Tries them all, even after one fails.
bool bench_files_write(const bench_options *options, const bench_report *report,
                       brisk_error *error);
