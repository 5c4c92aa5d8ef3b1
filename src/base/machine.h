// What this process may use of the machine, after affinity and cgroup limits.
#pragma once

#include "base/util.h"

typedef struct machine_cpus {
    int allowed_cpus;    // logical CPUs in the affinity mask
    int physical_cores;  // among those
    int fast_cores;      // among those, leaving out efficiency cores
    int unmasked_cores;  // the fast cores that it would have with no mask
    bool masked_to_slow; // whether the mask leaves out all of those
    double quota;        // CPUs' worth of time that the cgroup allows; 0 for no limit
    int threads;         // the best number of compute threads
    char reason[128];    // why that number, as a phrase for the start-up report
} machine_cpus;

machine_cpus machine_probe_cpus(void);
void machine_cpu_name(char *name, size_t size);
// Bytes that can still be used without swapping or passing a cgroup or resource limit.
uint64_t machine_available_memory(void);
// The most bytes that this process has had in memory at once.
uint64_t machine_peak_memory(void);

// The same for a machine that a test describes: a topology, an affinity mask, and a folder that
// stands in for the root of /proc and /sys.
struct hwloc_topology;
struct hwloc_bitmap_s;
machine_cpus machine_cpus_of(struct hwloc_topology *topology, const struct hwloc_bitmap_s *allowed,
                             const char *root);
uint64_t machine_memory_of(const char *root);
