// The start-up report: what was chosen and why, and warnings of what will be slow.
#pragma once

#include "base/machine.h"
#include "disk/disk_cache.h"
#include "engine/fit.h"
#include "engine/picture_encoder.h"
#include "models/model.h"

typedef struct startup_report {
    const brisk_options *options;
    const brisk_info *info;
    const model *loaded;
    const char *kernels_reason;
    unsigned cpu_features;
    machine_cpus cpus;
    uint64_t available_memory;
    fit_result fit;
    tower_setup tower;
    const backend_config *config;
    const disk_cache *disk; // or NULL
    double seconds;
} startup_report;

void report_startup(const startup_report *report);
