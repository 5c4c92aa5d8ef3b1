// Cards and drivers on described machines, and what is said of each.
#include <stdio.h>

#include "doctor/causes.h"
#include "support/check.h"
#include "support/found.h"
#include "support/system_files.h"

#define SLOT "0000:01:00.0"

static const cuda_driver ABSENT = {0};
static const cuda_driver WORKING = {.loaded = true,
                                    .version = 12040,
                                    .device_count = 1,
                                    .best = {.name = "Quadro RTX 6000", .capability = 75}};

static findings found;
static char logged[1024];

static void put_device(const char *address, const char *class, const char *vendor,
                       const char *module) {
    const char *files[][2] = {{"class", class}, {"vendor", vendor}, {"device", "0x1e30\n"}};
    char name[128], target[128];
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        snprintf(name, sizeof name, "sys/bus/pci/devices/%s/%s", address, files[i][0]);
        system_put(name, files[i][1]);
    }
    if (module) {
        snprintf(name, sizeof name, "sys/bus/pci/devices/%s/driver", address);
        snprintf(target, sizeof target, "../../../bus/pci/drivers/%s", module);
        system_link(name, target);
    }
}

static void put_nvidia(const char *module) {
    put_device(SLOT, "0x030200\n", "0x10de\n", module);
}

static void load_nvidia_module(void) {
    put_nvidia("nvidia");
    system_put("sys/module/nvidia/version", "550.54.14\n");
    system_put("proc/driver/nvidia/gpus/" SLOT "/information",
               "Model: \t\t Quadro RTX 6000\nIRQ:   \t\t 130\n");
}

static void examine(cuda_driver driver, const char *visible, device_choice choice, int layers) {
    gpu_cards cards = gpu_list(system_root);
    cuda_state cuda = cuda_state_of(true, &cards, &driver, visible);
    assert_int_equal(cuda.usable, *cuda.reason == '\0');
    check_gpus(&found, &cards, &cuda, choice, layers);
}

static void expect_unused(cuda_driver driver, const char *visible, const char *words) {
    examine(driver, visible, DEVICE_AUTO, 0);
    assert_found(&found, "warning:gpu_unused", words);
}

static void other_devices_are_not_gpus(void **state) {
    (void)state;
    put_device("0000:00:02.0", "0x030000\n", "0x1a03\n", "ast");           // a server's console
    put_device("0000:00:0b.0", "0x120000\n", "0x8086\n", "intel_vpu");     // an NPU
    put_device("0000:01:00.1", "0x040300\n", "0x10de\n", "snd_hda_intel"); // a card's sound
    put_device("0000:02:00.0", "junk", "", NULL);
    assert_int_equal(gpu_list(system_root).count, 0);
    examine(ABSENT, NULL, DEVICE_AUTO, 0);
    assert_found(&found, "", "");
    examine(ABSENT, NULL, DEVICE_CUDA, 0);
    assert_found(&found, "error:gpu_unavailable", "no NVIDIA GPU was found");
    examine(ABSENT, NULL, DEVICE_AUTO, 99);
    assert_found(&found, "warning:gpu_layers_ignored", "no NVIDIA GPU was found");
}

static void intel_and_amd_are_present_but_not_supported(void **state) {
    (void)state;
    put_device("0000:00:02.0", "0x030000\n", "0x8086\n", "i915");
    examine(ABSENT, NULL, DEVICE_CUDA, 0);
    assert_found(&found, "error:gpu_unavailable info:gpu_unsupported",
                 "Intel GPU 8086:1e30 is present but not supported");
    put_device("0000:00:01.0", "0x120000\n", "0x1002\n", "amdgpu");
    examine(ABSENT, NULL, DEVICE_AUTO, 0);
    assert_found(&found, "info:gpu_unsupported info:gpu_unsupported", "AMD GPU 1002:1e30");
}

static void names_each_fault_of_the_kernels_driver(void **state) {
    (void)state;
    put_nvidia(NULL);
    expect_unused(ABSENT, NULL, "NVIDIA GPU 10de:1e30 is present");
    expect_unused(ABSENT, NULL, "driver is not loaded");
    put_nvidia("nouveau");
    expect_unused(ABSENT, NULL, "the nouveau driver holds it");
    load_nvidia_module();
    expect_unused(ABSENT, NULL, "Quadro RTX 6000 is present");
    expect_unused(ABSENT, NULL, "--gpus all");
    assert_string_equal(gpu_list(system_root).nvidia_version, "550.54.14");
}

static cuda_driver failing(int status) {
    return (cuda_driver){.loaded = true, .status = status, .version = WORKING.version};
}

static void names_each_fault_of_the_library(void **state) {
    (void)state;
    load_nvidia_module();
    system_put("dev/nvidiactl", "");
    expect_unused(ABSENT, NULL, "libcuda.so.1 cannot be loaded");
    expect_unused(failing(34), NULL, "stub");
    expect_unused(failing(803), NULL, "does not match");
    expect_unused(failing(100), "", "CUDA_VISIBLE_DEVICES=\"\"");
    expect_unused(failing(100), NULL, "offers no device");
    expect_unused(failing(999), "0", "CUDA error 999");
    expect_unused(failing(2), NULL, "memory is full");
    expect_unused((cuda_driver){.loaded = true, .version = 10020}, NULL, "too old, for CUDA 10.2");
    cuda_driver pascal = WORKING;
    pascal.best.capability = 61;
    expect_unused(pascal, NULL, "compute capability is 6.1");
}

static void a_card_that_only_the_driver_knows_counts(void **state) {
    (void)state;
    examine(WORKING, NULL, DEVICE_CUDA, 33);
    assert_found(&found, "", "");
    examine(WORKING, NULL, DEVICE_CPU, 33);
    assert_found(&found, "warning:gpu_layers_ignored", "the device is the CPU");
    cuda_state unbuilt = cuda_state_of(false, &(gpu_cards){0}, &WORKING, NULL);
    assert_false(unbuilt.usable);
    assert_contains(unbuilt.reason,
                    "Quadro RTX 6000 is present, but this build has no GPU support");
}

static void lists_no_more_cards_than_fit(void **state) {
    (void)state;
    for (int bus = 0; bus < GPU_MAX_CARDS + 2; bus++) {
        char address[24];
        snprintf(address, sizeof address, "0000:%02x:00.0", bus);
        put_device(address, "0x038000\n", "0x1002\n", "amdgpu");
    }
    assert_int_equal(gpu_list(system_root).count, GPU_MAX_CARDS);
}

static void keep_warning(void *user, brisk_log_level level, const char *line) {
    (void)user;
    if (level == BRISK_LOG_WARNING)
        snprintf(logged, sizeof logged, "%s", line);
}

static void a_gpu_that_is_asked_for_is_never_silently_left_out(void **state) {
    (void)state;
    brisk_set_log(keep_warning, NULL);
    brisk_error error;
    cuda_device gpu;
    assert_true(device_choose(DEVICE_CPU, 0, &gpu, &error));
    assert_string_equal(logged, "");
    assert_true(device_choose(DEVICE_AUTO, -1, &gpu, &error));
    assert_contains(logged, "NO LAYERS WILL RUN ON A GPU");
    assert_true(device_choose(DEVICE_CPU, 8, &gpu, &error));
    assert_contains(logged, "the device is the CPU");
    assert_false(device_choose(DEVICE_CUDA, 8, &gpu, &error));
    assert_string_equal(error.field, "device");
    assert_contains(error.message, "no GPU can be used");
    device_choice choice;
    assert_true(device_parse("GPU", &choice, &error) && choice == DEVICE_CUDA);
    assert_false(device_parse("npu", &choice, &error));
    assert_contains(error.message, "no device \"npu\"");
}

#define ON_FIXTURE(test) cmocka_unit_test_setup_teardown(test, system_root_make, system_root_remove)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_FIXTURE(other_devices_are_not_gpus),
        ON_FIXTURE(intel_and_amd_are_present_but_not_supported),
        ON_FIXTURE(names_each_fault_of_the_kernels_driver),
        ON_FIXTURE(names_each_fault_of_the_library),
        ON_FIXTURE(a_card_that_only_the_driver_knows_counts),
        ON_FIXTURE(lists_no_more_cards_than_fit),
        cmocka_unit_test(a_gpu_that_is_asked_for_is_never_silently_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
