// Running every iteration of every load.
#pragma once

#include "bench/report.h"

// Adds a result to the report as each of its loads is completed, and logs the progress.
// `interrupted` is asked a few times a second. After a failure the target is good only for closing.
bool bench_measure(bench_target *target, const bench_options *options, bool (*interrupted)(void),
                   bench_report *report, brisk_error *error);
