// The system's counters of what takes time away from this process.
#pragma once

#include "base/util.h"

// Totals so far, or the difference of two readings. Those that the system lacks stay 0.
typedef struct system_load {
    double seconds; // on the clock
    // CPU time, added up over the CPUs in the affinity mask.
    double own_seconds;
    double busy_seconds;      // of every process, this one too
    double stolen_seconds;    // that the hypervisor gave to other machines
    double throttled_seconds; // that the cgroup's quota withheld
    double hot_seconds;       // on the clock, with the CPU slowed down to cool it
    double major_faults;      // this process's waits for a page from disk
} system_load;

// root is "" for this machine, or a fixture's folder.
system_load load_read(const char *root);
system_load load_between(const system_load *before, const system_load *after);
