#include "base/machine.h"

#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/system_file.h"

// Cores slower than this share of the fastest are efficiency cores. Counting kinds is not enough:
// many chips have a few favoured cores that clock slightly above the rest.
static const double FAST_SHARE = 0.7;

static int count_cores(hwloc_topology_t topology, hwloc_const_cpuset_t cpus) {
    int count = 0;
    hwloc_obj_t core = NULL;
    while ((core = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_CORE, core)))
        count += hwloc_bitmap_intersects(core->cpuset, cpus);
    return count ? count : hwloc_bitmap_weight(cpus);
}

// Sets cpus to the kind's, and returns one measure of its speed, or 0 if that is unknown.
static double kind_speed(hwloc_topology_t topology, int kind, const char *measure,
                         hwloc_cpuset_t cpus) {
    unsigned count = 0;
    struct hwloc_info_s *facts = NULL;
    hwloc_cpukinds_get_info(topology, kind, cpus, NULL, &count, &facts, 0);
    for (unsigned i = 0; i < count; i++)
        if (strcmp(facts[i].name, measure) == 0)
            return strtod(facts[i].value, NULL);
    return 0;
}

static void drop_slow_kinds(hwloc_topology_t topology, const char *measure, hwloc_cpuset_t fast,
                            hwloc_cpuset_t scratch) {
    int kinds = hwloc_cpukinds_get_nr(topology, 0);
    double best = 0;
    for (int kind = 0; kind < kinds; kind++) {
        double speed = kind_speed(topology, kind, measure, scratch);
        if (hwloc_bitmap_intersects(scratch, fast))
            best = MAX(best, speed);
    }
    for (int kind = 0; kind < kinds; kind++) {
        double speed = kind_speed(topology, kind, measure, scratch);
        if (speed > 0 && speed < FAST_SHARE * best)
            hwloc_bitmap_andnot(fast, fast, scratch);
    }
}

// Intel's E-cores clock nearly as high as its P-cores, so they are found by name.
static void drop_intel_e_cores(const char *root, hwloc_cpuset_t fast, hwloc_cpuset_t scratch) {
    char list[256];
    if (system_file_text(root, "sys/devices/cpu_atom/cpus", "", list, sizeof list) &&
        hwloc_bitmap_list_sscanf(scratch, list) == 0 && !hwloc_bitmap_isincluded(fast, scratch))
        hwloc_bitmap_andnot(fast, fast, scratch);
}

// Of the fastest kind among `cpus`; 0 if none of those is in `within`.
static int count_fast_cores(hwloc_topology_t topology, hwloc_const_cpuset_t cpus,
                            hwloc_const_cpuset_t within, const char *root) {
    hwloc_cpuset_t fast = hwloc_bitmap_dup(cpus);
    hwloc_cpuset_t scratch = hwloc_bitmap_alloc();
    if (fast && scratch) {
        drop_intel_e_cores(root, fast, scratch);
        drop_slow_kinds(topology, "LinuxCapacity", fast, scratch);
        drop_slow_kinds(topology, "FrequencyMaxMHz", fast, scratch);
        hwloc_bitmap_and(fast, fast, within);
    }
    int count = count_cores(topology, fast ? fast : within);
    hwloc_bitmap_free(fast);
    hwloc_bitmap_free(scratch);
    return count;
}

static void choose_threads(machine_cpus *cpus, bool restricted) {
    char *reason = cpus->reason;
    size_t size = sizeof cpus->reason;
    cpus->threads = cpus->fast_cores;
    if (cpus->quota > 0 && cpus->quota < cpus->fast_cores) {
        cpus->threads = MAX((int)cpus->quota, 1);
        snprintf(reason, size, "the cgroup allows %.3g CPUs' worth of time", cpus->quota);
    } else if (cpus->fast_cores < cpus->physical_cores) {
        snprintf(reason, size, "one for each fast core, leaving out %d slower",
                 cpus->physical_cores - cpus->fast_cores);
    } else {
        snprintf(reason, size, "one for each physical core%s",
                 restricted ? " in the affinity mask" : "");
    }
}

machine_cpus machine_cpus_of(hwloc_topology_t topology, hwloc_const_cpuset_t allowed,
                             const char *root) {
    hwloc_const_cpuset_t unmasked = hwloc_topology_get_allowed_cpuset(topology);
    machine_cpus cpus = {
        .allowed_cpus = hwloc_bitmap_weight(allowed),
        .physical_cores = count_cores(topology, allowed),
        .fast_cores = count_fast_cores(topology, allowed, allowed, root),
        .unmasked_cores = count_fast_cores(topology, unmasked, unmasked, root),
        .masked_to_slow = count_fast_cores(topology, unmasked, allowed, root) == 0,
        .quota = cgroup_cpu_quota(root),
    };
    hwloc_const_cpuset_t present = hwloc_topology_get_complete_cpuset(topology);
    choose_threads(&cpus, !hwloc_bitmap_isincluded(present, allowed));
    return cpus;
}

// Only cores are wanted. The x86 component would visit every CPU in turn, busy or not.
static bool load_cores(hwloc_topology_t topology) {
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    return hwloc_topology_load(topology) == 0;
}

static bool read_affinity(hwloc_topology_t topology, hwloc_cpuset_t allowed) {
    if (hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_PROCESS) != 0)
        hwloc_bitmap_fill(allowed);
    return hwloc_bitmap_and(allowed, allowed, hwloc_topology_get_allowed_cpuset(topology)) == 0 &&
           !hwloc_bitmap_iszero(allowed);
}

machine_cpus machine_probe_cpus(void) {
    machine_cpus cpus = {.allowed_cpus = 1,
                         .physical_cores = 1,
                         .fast_cores = 1,
                         .unmasked_cores = 1,
                         .threads = 1,
                         .reason = "the CPU topology cannot be read"};
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return cpus;
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (allowed && load_cores(topology) && read_affinity(topology, allowed))
        cpus = machine_cpus_of(topology, allowed, "");
    hwloc_bitmap_free(allowed);
    hwloc_topology_destroy(topology);
    return cpus;
}

// Arm's kernels give no name, so there the architecture's must do.
void machine_cpu_name(char *name, size_t size) {
    struct utsname system;
    if (!system_file_text("", "proc/cpuinfo", "model name\t:", name, size))
        snprintf(name, size, "%s", uname(&system) == 0 ? system.machine : "unknown");
}

uint64_t machine_memory_of(const char *root) {
    double kibibytes;
    uint64_t available = system_file_number(root, "proc/meminfo", "MemAvailable:", &kibibytes)
                             ? (uint64_t)kibibytes << 10
                             : (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    uint64_t room = cgroup_memory_room(root);
    return MIN(available, room);
}

static uint64_t own_bytes(const char *key) {
    double kibibytes = 0;
    system_file_number("", "proc/self/status", key, &kibibytes);
    return (uint64_t)kibibytes << 10;
}

// What `ulimit` leaves of a resource, whose use so far is under `key` in the process's status.
static uint64_t limit_room(int resource, const char *key) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    uint64_t used = own_bytes(key);
    return limit.rlim_cur > used ? limit.rlim_cur - used : 0;
}

uint64_t machine_available_memory(void) {
    uint64_t available = machine_memory_of("");
    uint64_t addresses = limit_room(RLIMIT_AS, "VmSize:");
    uint64_t data = limit_room(RLIMIT_DATA, "VmData:");
    return MIN(available, MIN(addresses, data));
}

// getrusage's figure would count what the parent held before exec.
uint64_t machine_peak_memory(void) {
    return own_bytes("VmHWM:");
}
