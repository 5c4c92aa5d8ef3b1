#include "engine/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"

#define NO_BACKEND "this version of brisk has no CUDA backend"

// What keeps the kernel from offering the card. False if nothing does.
static bool describe_kernel_fault(const gpu_cards *found, const gpu_card *card, char *out,
                                  size_t size) {
    if (*card->module && strcmp(card->module, "nvidia") != 0)
        snprintf(out, size, "the %s driver holds it, and CUDA needs NVIDIA's own", card->module);
    else if (!*card->module && !*found->nvidia_version)
        snprintf(out, size, "NVIDIA's driver is not loaded (install it and restart)");
    else if (!found->nvidia_node)
        snprintf(out, size, "/dev/nvidiactl is missing (start a container with --gpus all)");
    else
        return false;
    return true;
}

static void describe_library_fault(const cuda_driver *driver, const char *visible_devices,
                                   char *out, size_t size) {
    bool none = driver->status == CUDA_NO_DEVICE || driver->status == CUDA_OK;
    if (!driver->loaded)
        snprintf(out, size, "libcuda.so.1 cannot be loaded (install the driver's libraries)");
    else if (driver->status == CUDA_STUB_LIBRARY)
        snprintf(out, size,
                 "libcuda.so.1 is the toolkit's stub (take its folder out of LD_LIBRARY_PATH)");
    else if (driver->status == CUDA_DRIVER_MISMATCH || driver->status == CUDA_COMPAT_UNSUPPORTED)
        snprintf(out, size,
                 "libcuda.so.1 does not match the kernel's driver (restart after an update)");
    else if (none && visible_devices)
        snprintf(out, size, "CUDA_VISIBLE_DEVICES=\"%.64s\" hides it (unset that)",
                 visible_devices);
    else if (none)
        snprintf(out, size, "the driver offers no device (see what nvidia-smi says)");
    else
        snprintf(out, size, "the driver fails with CUDA error %d (see what nvidia-smi says)",
                 driver->status);
}

static void describe_absence(const gpu_cards *found, cuda_state *state) {
    if (found->count == 0)
        snprintf(state->reason, sizeof state->reason, "no NVIDIA GPU was found, and " NO_BACKEND);
    else
        snprintf(state->reason, sizeof state->reason,
                 "%s is present but not supported, no NVIDIA GPU was found, and " NO_BACKEND,
                 found->cards[0].name);
}

cuda_state cuda_state_of(const gpu_cards *found, const cuda_driver *driver,
                         const char *visible_devices) {
    cuda_state state = {.built = false, .usable = false};
    const gpu_card *card = gpu_first_of(found, GPU_NVIDIA);
    // Under WSL and on Jetson boards, only the driver knows of the card.
    bool works = driver->status == CUDA_OK && driver->device_count > 0;
    if (!card && !works) {
        describe_absence(found, &state);
        return state;
    }
    snprintf(state.card, sizeof state.card, "%s",
             *driver->first_device ? driver->first_device
             : card                ? card->name
                                   : "an NVIDIA GPU");
    if (works)
        snprintf(state.driver, sizeof state.driver, "its driver works, for CUDA up to %d.%d",
                 driver->version / 1000, driver->version % 1000 / 10);
    else if (!describe_kernel_fault(found, card, state.driver, sizeof state.driver))
        describe_library_fault(driver, visible_devices, state.driver, sizeof state.driver);
    snprintf(state.reason, sizeof state.reason, "%s is present, but " NO_BACKEND "; %s%s",
             state.card, works ? "" : "besides, ", state.driver);
    return state;
}

cuda_state cuda_state_probe(const gpu_cards *found) {
    cuda_driver driver = cuda_driver_query();
    return cuda_state_of(found, &driver, getenv("CUDA_VISIBLE_DEVICES"));
}

bool device_parse(const char *device, device_choice *choice, brisk_error *error) {
    static const struct {
        const char *name;
        device_choice choice;
    } names[] = {
        {"auto", DEVICE_AUTO}, {"cpu", DEVICE_CPU}, {"cuda", DEVICE_CUDA}, {"gpu", DEVICE_CUDA}};
    *choice = DEVICE_AUTO;
    for (size_t i = 0; device && i < COUNT_OF(names); i++) {
        if (strcasecmp(device, names[i].name) == 0) {
            *choice = names[i].choice;
            return true;
        }
    }
    return !device || error_field(error, "device",
                                  "there is no device \"%s\"; use auto, cpu, cuda or gpu", device);
}

bool device_check(const char *device, int32_t gpu_layers, brisk_error *error) {
    device_choice choice;
    if (!device_parse(device, &choice, error))
        return false;
    if (choice == DEVICE_CPU) {
        if (gpu_layers != 0)
            log_warning("NO LAYERS WILL RUN ON A GPU, although -ngl asks for it: the device is %s",
                        device);
        return true;
    }
    gpu_cards found = gpu_list("");
    const gpu_card *card = gpu_first_of(&found, GPU_NVIDIA);
    if (choice == DEVICE_CUDA) {
        cuda_state state = cuda_state_probe(&found);
        return error_field(error, "device",
                           "no GPU can be used: %s; leave the device unset to run on the CPU",
                           state.reason);
    }
    if (gpu_layers != 0) {
        cuda_state state = cuda_state_probe(&found);
        log_warning("NO LAYERS WILL RUN ON A GPU, although -ngl asks for it: %s; the model runs "
                    "on the CPU",
                    state.reason);
    } else if (card) {
        log_info("device: %s stays unused, since " NO_BACKEND, card->name);
    }
    return true;
}
