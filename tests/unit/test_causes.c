// The doctor's rules, on counters that a test writes in place of the kernel's.
#include <stdio.h>

#include "base/cpu_features.h"
#include "doctor/causes.h"
#include "support/check.h"
#include "support/found.h"
#include "support/system_files.h"

enum { SECONDS = 10, TICKS = 100 * SECONDS };

// Shares of one CPU's time. The process may use CPUs 2 and 3; CPU 0 is always busy.
typedef struct usage {
    double own, others, stolen, throttled, hot;
    int faults;
} usage;

static const machine_cpus TWO_CORES = {.allowed_cpus = 2, .physical_cores = 2};
static findings found;

static void put_counters(usage used, int elapsed) {
    char text[512];
    double ticks = elapsed * TICKS;
    double busy = (used.own + used.others) / 2 * ticks, stolen = used.stolen / 2 * ticks;
    snprintf(text, sizeof text,
             "cpu  %.0f 0 0 0 0 0 0 0 0 0\ncpu0 %.0f 0 0 0 0 0 0 0 0 0\n"
             "cpu2 %.0f 0 0 %.0f 0 0 0 %.0f 0 0\ncpu3 0 %.0f %.0f 0 %.0f 0 0 %.0f 0 0\nintr 7\n",
             3 * ticks, ticks, busy, ticks - busy, stolen, busy / 2, busy / 2, ticks - busy,
             stolen);
    system_put("proc/stat", text);
    snprintf(text, sizeof text,
             "7 (a) S 9 (b) R 1 7 7 0 -1 4194304 900 0 %d 5 %.0f %.0f 3 3 20 0\n",
             used.faults * elapsed, used.own * ticks * 0.75, used.own * ticks * 0.25);
    system_put("proc/self/stat", text);
    snprintf(text, sizeof text, "throttled_usec %.0f\n", used.throttled * elapsed * SECONDS * 1e6);
    system_put("cg/cpu.stat", text);
    snprintf(text, sizeof text, "%.0f\n", used.hot * elapsed * SECONDS * 1e3);
    system_put("sys/devices/system/cpu/cpu2/thermal_throttle/package_throttle_total_time_ms", text);
}

static system_load load_of(usage used) {
    system_put("proc/self/status", "Cpus_allowed:\tc\nCpus_allowed_list:\t2-3\n");
    system_put("proc/self/cgroup", "0::/\n");
    system_put("proc/self/mountinfo", "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
    put_counters(used, 1);
    system_load before = load_read(system_root);
    put_counters(used, 2);
    system_load after = load_read(system_root);
    after.seconds = before.seconds + SECONDS;
    return load_between(&before, &after);
}

static void expect_on(machine_cpus cpus, int threads, usage used, const char *ids,
                      const char *words) {
    system_load load = load_of(used);
    check_load(&found, &load, &cpus, threads, SECONDS);
    check_paging(&found, &load, 100);
    assert_found(&found, ids, words);
}

static void expect(usage used, const char *ids, const char *words) {
    expect_on(TWO_CORES, 2, used, ids, words);
}

static void a_little_noise_is_healthy(void **state) {
    (void)state;
    expect((usage){.own = 2}, "", "");
    expect((usage){1.7, .others = 0.2, .stolen = 0.1, .throttled = 0.1, .faults = 200}, "", "");
}

static void names_each_loss_worst_first(void **state) {
    (void)state;
    expect((usage){1, .others = 1}, "warning:busy_neighbour", "1.0 of brisk's 2 CPUs");
    expect((usage){0.5, .throttled = 1.5}, "warning:throttled", "75% of the time");
    expect((usage){1.2, .stolen = 0.8}, "warning:stolen_time", "40% of the CPU time");
    expect((usage){2, .hot = 0.6}, "warning:overheating", "60% of the time");
    expect((usage){0.2, .faults = 5000}, "warning:paging", "50 times");
    expect((usage){0.4, 0.6, .throttled = 1}, "warning:throttled warning:busy_neighbour", "");
    expect((usage){0.4, 1, .throttled = 0.6}, "warning:busy_neighbour warning:throttled", "");
}

static void a_neighbour_on_spare_cores_is_harmless(void **state) {
    (void)state;
    expect_on(TWO_CORES, 1, (usage){1, .others = 1}, "", "");
    machine_cpus one_core = {.allowed_cpus = 2, .physical_cores = 1};
    expect_on(one_core, 1, (usage){1, .others = 1}, "warning:busy_neighbour", "");
}

static void a_neighbour_that_only_fills_the_pauses_is_harmless(void **state) {
    (void)state;
    system_load load = load_of((usage){0.5, .others = 1.5});
    check_load(&found, &load, &TWO_CORES, 2, SECONDS / 4.0);
    assert_found(&found, "", "");
}

static void missing_and_garbled_counters_say_nothing(void **state) {
    (void)state;
    system_load before = load_read(system_root);
    system_put("proc/stat", "cpu\ncpu0\ncpu1 x\ncpu99999999999999 1 1 1\n");
    system_put("proc/self/stat", "1 (a)\n");
    system_put("proc/self/status", "Cpus_allowed_list: x\n");
    system_load after = load_read(system_root);
    system_load load = load_between(&before, &after);
    check_load(&found, &load, &TWO_CORES, 2, load.seconds);
    assert_found(&found, "", "");
}

static void names_kernels_below_the_cpus_best(void **state) {
    (void)state;
    check_kernels(&found, "scalar", 0, 1);
    assert_found(&found, "warning:no_vector_instructions", "neither AVX2 nor NEON");
#if defined(__x86_64__)
    check_kernels(&found, "avx2", CPU_AVX2, 1);
    assert_found(&found, "", "");
    check_kernels(&found, "avx2", CPU_AVX2 | CPU_AVX512_VNNI, 2.5);
    assert_found(&found, "warning:slow_kernels", "avx512, which multiplies 2.5 times as fast");
#endif
}

static void names_a_slow_host_unless_the_step_is_quick_anyway(void **state) {
    (void)state;
    check_host(&found, 4e-3, 50e-3);
    check_host(&found, 0.1e-3, 0.1e-3);
    assert_found(&found, "", "");
    check_host(&found, 6e-3, 4e-3);
    assert_found(&found, "warning:slow_host", "6.0 ms of each step, or 60%");
}

static void notes_bandwidth_that_swings(void **state) {
    (void)state;
    check_steadiness(&found, 40e9, 46e9);
    assert_found(&found, "", "");
    check_steadiness(&found, 40e9, 70e9);
    assert_found(&found, "info:unsteady_bandwidth", "between 40 and 70 GB/s");
}

static void admits_slowness_that_nothing_explains(void **state) {
    (void)state;
    check_speed(&found, "decoding", 0.015, 0.010);
    check_speed(&found, "decoding", 100e-6, 10e-6);
    assert_found(&found, "", "");
    check_speed(&found, "decoding", 0.040, 0.010);
    assert_found(&found, "warning:slower_than_predicted", "decoding runs at 25%");
    check_host(&found, 0.030, 0.010);
    check_speed(&found, "decoding", 0.040, 0.010);
    assert_found(&found, "warning:slow_host", "");
}

static void a_full_list_keeps_the_worst(void **state) {
    (void)state;
    for (int i = 0; i < MAX_FINDINGS + 3; i++)
        findings_add(&found, "mild", SEVERITY_INFO, 1, "none", "%d", i);
    findings_add(&found, "grave", SEVERITY_ERROR, 0, "none", "last");
    assert_int_equal(found.count, MAX_FINDINGS);
    assert_string_equal(found.items[0].id, "grave");
    assert_string_equal(found.items[1].message, "0");
    found = (findings){0};
}

#define ON_FIXTURE(test) cmocka_unit_test_setup_teardown(test, system_root_make, system_root_remove)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_FIXTURE(a_little_noise_is_healthy),
        ON_FIXTURE(names_each_loss_worst_first),
        ON_FIXTURE(a_neighbour_on_spare_cores_is_harmless),
        ON_FIXTURE(a_neighbour_that_only_fills_the_pauses_is_harmless),
        ON_FIXTURE(missing_and_garbled_counters_say_nothing),
        cmocka_unit_test(names_kernels_below_the_cpus_best),
        cmocka_unit_test(names_a_slow_host_unless_the_step_is_quick_anyway),
        cmocka_unit_test(notes_bandwidth_that_swings),
        cmocka_unit_test(admits_slowness_that_nothing_explains),
        cmocka_unit_test(a_full_list_keeps_the_worst),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
