#include "base/load.h"

#include <ctype.h>
#include <hwloc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/system_file.h"

enum { LINE_SIZE = 1024 };

static double ticks_to_seconds(double ticks) {
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

static void read_numbers(const char *text, double *numbers, int count) {
    for (int i = 0; i < count; i++) {
        char *end;
        numbers[i] = strtod(text, &end);
        text = end;
    }
}

// The line is "pid (name) state numbers...", and a name may hold anything.
static void read_own(const char *root, system_load *load) {
    enum { MAJOR_FAULTS = 8, USER_TICKS = 10, SYSTEM_TICKS, FIELDS };
    char line[LINE_SIZE];
    const char *rest =
        system_file_text(root, "proc/self/stat", "", line, sizeof line) ? strrchr(line, ')') : NULL;
    if (!rest || strlen(rest) < strlen(") R"))
        return;
    double fields[FIELDS];
    read_numbers(rest + strlen(") R"), fields, FIELDS);
    load->major_faults = fields[MAJOR_FAULTS];
    load->own_seconds = ticks_to_seconds(fields[USER_TICKS] + fields[SYSTEM_TICKS]);
}

static void read_affinity(const char *root, hwloc_cpuset_t allowed) {
    char list[LINE_SIZE];
    if (!system_file_text(root, "proc/self/status", "Cpus_allowed_list:", list, sizeof list) ||
        hwloc_bitmap_list_sscanf(allowed, list) != 0)
        hwloc_bitmap_fill(allowed);
}

static void add_cpu(const char *line, hwloc_const_cpuset_t allowed, system_load *load) {
    enum { NUMBER, USER, NICE, SYSTEM, IDLE, IO_WAIT, IRQ, SOFT_IRQ, STOLEN, FIELDS };
    if (!isdigit((unsigned char)*line)) // the sum over all CPUs
        return;
    double ticks[FIELDS];
    read_numbers(line, ticks, FIELDS);
    if (ticks[NUMBER] > INT_MAX || !hwloc_bitmap_isset(allowed, (unsigned)ticks[NUMBER]))
        return;
    load->busy_seconds +=
        ticks_to_seconds(ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFT_IRQ]);
    load->stolen_seconds += ticks_to_seconds(ticks[STOLEN]);
}

static void read_cpus(const char *root, hwloc_const_cpuset_t allowed, system_load *load) {
    FILE *file = system_file_open(root, "proc/stat");
    if (!file)
        return;
    char line[LINE_SIZE];
    while (fgets(line, sizeof line, file) && strncmp(line, "cpu", strlen("cpu")) == 0)
        add_cpu(line + strlen("cpu"), allowed, load);
    fclose(file);
}

// Only Intel's CPUs count this.
static double hot_seconds(const char *root, int cpu) {
    char name[128];
    snprintf(name, sizeof name,
             "sys/devices/system/cpu/cpu%d/thermal_throttle/package_throttle_total_time_ms", cpu);
    double milliseconds = 0;
    system_file_number(root, name, "", &milliseconds);
    return milliseconds / 1e3;
}

system_load load_read(const char *root) {
    system_load load = {.seconds = clock_seconds(),
                        .throttled_seconds = cgroup_throttled_seconds(root)};
    read_own(root, &load);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (allowed) {
        read_affinity(root, allowed);
        read_cpus(root, allowed, &load);
        load.hot_seconds = hot_seconds(root, hwloc_bitmap_first(allowed));
    }
    hwloc_bitmap_free(allowed);
    return load;
}

system_load load_between(const system_load *before, const system_load *after) {
    return (system_load){
        .seconds = after->seconds - before->seconds,
        .own_seconds = after->own_seconds - before->own_seconds,
        .busy_seconds = after->busy_seconds - before->busy_seconds,
        .stolen_seconds = after->stolen_seconds - before->stolen_seconds,
        .throttled_seconds = after->throttled_seconds - before->throttled_seconds,
        .hot_seconds = after->hot_seconds - before->hot_seconds,
        .major_faults = after->major_faults - before->major_faults,
    };
}
