// Thread and memory choices on described machines, and what the doctor says of them: a synthetic
// topology and a folder of /proc and /sys files.
#include <hwloc.h>
#include <sched.h>

#include "base/cgroup.h"
#include "base/region.h"
#include "doctor/causes.h"
#include "support/check.h"
#include "support/found.h"
#include "support/system_files.h"

static const uint64_t MIB = 1 << 20;
static hwloc_topology_t topology; // 8 cores; core n has CPUs 2n and 2n + 1

static int set_up(void **state) {
    return system_root_make(state) || hwloc_topology_init(&topology) ||
           hwloc_topology_set_synthetic(topology, "core:8 pu:2") || hwloc_topology_load(topology);
}

static int tear_down(void **state) {
    hwloc_topology_destroy(topology);
    return system_root_remove(state);
}

static void join_version_2(void) {
    system_put("proc/self/cgroup", "0::/pod/app\n");
    system_put("proc/self/mountinfo", "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                      "30 20 0:26 / /cg rw shared:9 - cgroup2 cgroup2 rw\n");
    system_put("proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable:    8388608 kB\n");
}

// As in a container, whose own group is the one at the mount point.
static void join_version_1(void) {
    system_put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/box/a\n3:memory:/box/a/job\n0::/\n");
    system_put("proc/self/mountinfo",
               "30 20 0:26 / /cg/unified rw - cgroup2 cgroup2 rw\n"
               "31 20 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
               "32 20 0:28 /box/a /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
               "33 20 0:29 /box/a /cg/memory rw - cgroup cgroup rw,memory\n");
    system_put("proc/meminfo", "MemAvailable: 8388608 kB\n");
}

static void add_kind(const char *cpus, const char *measure, const char *speed) {
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(set, cpus);
    struct hwloc_info_s fact = {(char *)measure, (char *)speed};
    assert_int_equal(hwloc_cpukinds_register(topology, set, -1, 1, &fact, 0), 0);
    hwloc_bitmap_free(set);
}

static machine_cpus cpus_within(const char *affinity) {
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(allowed, affinity);
    machine_cpus cpus = machine_cpus_of(topology, allowed, system_root);
    hwloc_bitmap_free(allowed);
    return cpus;
}

static void expect_threads(const char *affinity, int threads, const char *reason) {
    machine_cpus cpus = cpus_within(affinity);
    assert_int_equal(cpus.threads, threads);
    assert_contains(cpus.reason, reason);
}

static void expect_findings(const char *affinity, int threads, const char *ids, const char *words) {
    static findings found;
    machine_cpus cpus = cpus_within(affinity);
    check_threads(&found, &cpus, threads);
    assert_found(&found, ids, words);
}

static void counts_physical_cores_in_the_mask(void **state) {
    (void)state;
    expect_threads("0-15", 8, "physical core");
    expect_threads("0-3", 2, "affinity");
    expect_threads("0,2,5", 3, "affinity");
}

static void rounds_the_quota_down(void **state) {
    (void)state;
    join_version_2();
    system_put("cg/pod/app/cpu.max", "200000 100000\n");
    expect_threads("0-15", 2, "allows 2 CPUs");
    expect_threads("0-1", 1, "affinity");
    system_put("cg/pod/app/cpu.max", "390000 100000\n");
    expect_threads("0-15", 3, "3.9");
    system_put("cg/pod/app/cpu.max", "50000 100000\n");
    expect_threads("0-15", 1, "0.5");
    system_put("cg/pod/app/cpu.max", "max 100000\n");
    expect_threads("0-15", 8, "physical core");
}

static void obeys_the_tightest_ancestor(void **state) {
    (void)state;
    join_version_2();
    system_put("cg/pod/app/cpu.max", "600000 100000\n");
    system_put("cg/pod/cpu.max", "150000 50000\n");
    system_put("cg/cpu.max", "500000 100000\n");
    system_put("cpu.max", "100000 100000\n"); // above the mount point
    expect_threads("0-15", 3, "cgroup");
}

static void reads_a_version_1_quota(void **state) {
    (void)state;
    join_version_1();
    system_put("cg/cpu/cpu.cfs_period_us", "100000\n");
    system_put("cg/cpu/cpu.cfs_quota_us", "400000\n");
    expect_threads("0-15", 4, "cgroup");
    system_put("cg/cpu/cpu.cfs_quota_us", "-1\n");
    expect_threads("0-15", 8, "physical core");
}

static void leaves_out_little_cores(void **state) {
    (void)state;
    add_kind("0-7", "LinuxCapacity", "410");
    add_kind("8-13", "LinuxCapacity", "870");
    add_kind("14-15", "LinuxCapacity", "1024");
    expect_threads("0-15", 4, "leaving out 4");
    expect_threads("0-5", 3, "affinity"); // only little ones are allowed
}

static void keeps_cores_that_clock_a_little_lower(void **state) {
    (void)state;
    add_kind("0-3", "FrequencyMaxMHz", "5300");
    add_kind("4-15", "FrequencyMaxMHz", "5000");
    expect_threads("0-15", 8, "physical core");
    system_put("sys/devices/cpu_atom/cpus", "12-15\n");
    expect_threads("0-15", 6, "leaving out 2");
    expect_threads("12-15", 2, "affinity");
}

static void fits_memory_under_version_2_limits(void **state) {
    (void)state;
    join_version_2();
    system_put("cg/pod/app/memory.max", "max\n");
    assert_int_equal(machine_memory_of(system_root), 8192 * MIB);
    system_put("cg/pod/memory.max", "1073741824\n");
    system_put("cg/pod/memory.current", "536870912\n");
    system_put("cg/pod/memory.stat", "anon 1\ninactive_file 104857600\nactive_file 20971520\n");
    assert_int_equal(machine_memory_of(system_root), (512 + 100 + 20) * MIB);
    system_put("cg/pod/app/memory.high", "104857600\n");
    assert_int_equal(machine_memory_of(system_root), 100 * MIB);
    system_put("cg/pod/app/memory.current", "204857600\n");
    assert_int_equal(machine_memory_of(system_root), 0);
}

static void fits_memory_under_version_1_limits(void **state) {
    (void)state;
    join_version_1();
    system_put("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(machine_memory_of(system_root), 8192 * MIB);
    system_put("cg/memory/job/memory.limit_in_bytes", "1073741824\n");
    system_put("cg/memory/job/memory.usage_in_bytes", "536870912\n");
    system_put("cg/memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 104857600\n");
    assert_int_equal(machine_memory_of(system_root), 612 * MIB);
}

static void ignores_garbled_files(void **state) {
    (void)state;
    join_version_2();
    system_put("cg/pod/app/cpu.max", "100000 0\n");
    system_put("cg/pod/cpu.max", "");
    expect_threads("0-15", 8, "physical core");
    system_put("proc/self/cgroup", "junk\n:\n1:cpu:/\n");
    system_put("proc/self/mountinfo", " - \n - cgroup\n1 - cgroup cgroup cpu\n");
    expect_threads("0-15", 8, "physical core");
}

static void sees_this_process_affinity(void **state) {
    (void)state;
    cpu_set_t before;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    assert_int_equal(machine_probe_cpus().allowed_cpus, CPU_COUNT(&before));
    assert_true(machine_available_memory() > 0);
}

static void remembers_the_peak_of_memory(void **state) {
    (void)state;
    region block;
    uint64_t size = machine_peak_memory() + 16 * MIB;
    assert_true(region_reserve(&block, size, NULL));
    assert_true(machine_peak_memory() < size);
    memset(block.data, 1, size);
    region_free(&block);
    assert_true(machine_peak_memory() >= size);
}

static void reads_how_long_quotas_have_throttled(void **state) {
    (void)state;
    join_version_2();
    system_put("cg/pod/cpu.stat", "nr_throttled 7\nthrottled_usec 2500000\n");
    assert_float_equal(cgroup_throttled_seconds(system_root), 2.5, 1e-6);
    join_version_1();
    system_put("cg/cpu/cpu.stat", "throttled_time 1500000000\n");
    assert_float_equal(cgroup_throttled_seconds(system_root), 1.5, 1e-6);
}

static void doctor_weighs_threads_against_cores_and_the_mask(void **state) {
    (void)state;
    expect_findings("0-15", 8, "", "");
    expect_findings("0,2,4,6,8,10,12,14", 8, "", ""); // one CPU of each core
    expect_findings("0-15", 16, "warning:too_many_threads", "16 threads share 8 physical cores");
    expect_findings("0-15", 2, "info:few_threads", "2 of 8");
    expect_findings("0-3", 2, "warning:narrow_affinity", "2 of 8");
    expect_findings("0-1", 8, "warning:narrow_affinity warning:too_many_threads", "1 of 8");
}

static void doctor_weighs_threads_against_the_quota(void **state) {
    (void)state;
    join_version_2();
    system_put("cg/pod/app/cpu.max", "200000 100000\n");
    expect_findings("0-15", 2, "info:cpu_quota", "2 CPUs");
    expect_findings("0-15", 8, "warning:too_many_threads info:cpu_quota", "quota of 2 CPUs");
    expect_findings("0-3", 2, "", ""); // the mask takes nothing that the quota allows
    system_put("cg/pod/app/cpu.max", "50000 100000\n");
    expect_findings("0-15", 1, "info:cpu_quota", "0.5 CPUs");
}

static void doctor_knows_the_kinds_of_core(void **state) {
    (void)state;
    add_kind("0-7", "LinuxCapacity", "410");
    add_kind("8-15", "LinuxCapacity", "1024");
    expect_findings("0-15", 4, "", "");
    expect_findings("8-15", 4, "", "");
    expect_findings("0-15", 8, "info:slow_cores", "4 fast cores");
    expect_findings("0-7", 4, "warning:narrow_affinity", "only efficiency cores");
}

#define ON_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_FIXTURE(counts_physical_cores_in_the_mask),
        ON_FIXTURE(rounds_the_quota_down),
        ON_FIXTURE(obeys_the_tightest_ancestor),
        ON_FIXTURE(reads_a_version_1_quota),
        ON_FIXTURE(leaves_out_little_cores),
        ON_FIXTURE(keeps_cores_that_clock_a_little_lower),
        ON_FIXTURE(fits_memory_under_version_2_limits),
        ON_FIXTURE(fits_memory_under_version_1_limits),
        ON_FIXTURE(ignores_garbled_files),
        ON_FIXTURE(reads_how_long_quotas_have_throttled),
        ON_FIXTURE(doctor_weighs_threads_against_cores_and_the_mask),
        ON_FIXTURE(doctor_weighs_threads_against_the_quota),
        ON_FIXTURE(doctor_knows_the_kinds_of_core),
        cmocka_unit_test(remembers_the_peak_of_memory),
        cmocka_unit_test(sees_this_process_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
