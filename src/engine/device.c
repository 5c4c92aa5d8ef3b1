#include "engine/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "backend/cuda/modules.h"
#include "base/log.h"

#define NOT_BUILT "this build has no GPU support (build without -DBRISK_CUDA=OFF)"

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
    else if (driver->version < CUDA_OLDEST_VERSION)
        snprintf(out, size, "its driver is too old, for CUDA %d.%d (install version 470 or later)",
                 driver->version / 1000, driver->version % 1000 / 10);
    else if (driver->status == CUDA_OUT_OF_MEMORY)
        snprintf(out, size, "its memory is full (nvidia-smi lists what is using it)");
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
    bool others = found->count > 0;
    snprintf(state->reason, sizeof state->reason, "%s%sno NVIDIA GPU was found%s",
             others ? found->cards[0].name : "",
             others ? " is present but not supported, and " : "",
             state->built ? "" : "; besides, " NOT_BUILT);
}

cuda_state cuda_state_of(bool built, const gpu_cards *found, const cuda_driver *driver,
                         const char *visible_devices) {
    cuda_state state = {.built = built};
    const gpu_card *card = gpu_first_of(found, GPU_NVIDIA);
    const cuda_device *best = &driver->best;
    // Under WSL and on Jetson boards, only the driver knows of the card.
    bool offered = driver->device_count > 0, started = driver->loaded && driver->status == CUDA_OK;
    bool hidden = driver->status == CUDA_NO_DEVICE && visible_devices;
    bool driver_answers = offered || started || hidden;
    if (!card && !driver_answers) {
        describe_absence(found, &state);
        return state;
    }
    snprintf(state.card, sizeof state.card, "%s",
             *best->name ? best->name
             : card      ? card->name
                         : "an NVIDIA GPU");
    char fault[256] = "";
    if (!built)
        snprintf(fault, sizeof fault, NOT_BUILT);
    else if (offered && best->capability < CUDA_OLDEST_CAPABILITY)
        snprintf(fault, sizeof fault,
                 "its compute capability is %d.%d, and brisk needs 7.5 (Turing, 2018) or later",
                 best->capability / 10, best->capability % 10);
    else if (offered && started)
        state.usable = true;
    else if (driver_answers || !describe_kernel_fault(found, card, fault, sizeof fault))
        describe_library_fault(driver, visible_devices, fault, sizeof fault);
    if (state.usable)
        state.device = *best;
    else
        snprintf(state.reason, sizeof state.reason, "%s is present, but %s", state.card, fault);
    return state;
}

cuda_state cuda_state_probe(const gpu_cards *found) {
    cuda_driver driver = cuda_driver_query();
    return cuda_state_of(cuda_is_built(), found, &driver, getenv("CUDA_VISIBLE_DEVICES"));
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

bool device_choose(device_choice choice, int32_t gpu_layers, cuda_device *gpu, brisk_error *error) {
    *gpu = (cuda_device){0};
    cuda_state state = {.built = true, .reason = "the device is the CPU"};
    if (choice != DEVICE_CPU) {
        gpu_cards found = gpu_list("");
        state = cuda_state_probe(&found);
    }
    if (state.usable)
        *gpu = state.device;
    else if (choice == DEVICE_CUDA)
        return error_field(error, "device",
                           "no GPU can be used: %s; leave the device unset to run on the CPU",
                           state.reason);
    else if (gpu_layers != 0)
        log_warning(
            "NO LAYERS WILL RUN ON A GPU, although -ngl asks for it: %s; the model runs on the CPU",
            state.reason);
    else if (*state.card)
        log_warning("THE GPU WILL NOT BE USED: %s", state.reason);
    else if (!state.built)
        log_info("device: " NOT_BUILT);
    return true;
}
