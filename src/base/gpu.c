#include "base/gpu.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system_file.h"

enum { PCI_DISPLAY = 0x03, PCI_ACCELERATOR = 0x12 };

// Others' display adapters, such as a server's console or a virtual machine's, cannot compute.
static const struct {
    const char *name;
    unsigned pci_id;
} vendors[] = {
    [GPU_NVIDIA] = {"NVIDIA", 0x10de},
    [GPU_AMD] = {"AMD", 0x1002},
    [GPU_INTEL] = {"Intel", 0x8086},
};

const char *gpu_vendor_name(gpu_vendor vendor) {
    return vendors[vendor].name;
}

static unsigned pci_number(const char *folder, const char *name) {
    double value = 0;
    system_file_number(folder, name, "", &value);
    return value > 0 && value <= UINT_MAX ? (unsigned)value : 0;
}

static void read_module(const char *folder, gpu_card *card) {
    char link[PATH_MAX], target[PATH_MAX] = "";
    if (snprintf(link, sizeof link, "%s/driver", folder) < (int)sizeof link &&
        readlink(link, target, sizeof target - 1) > 0)
        snprintf(card->module, sizeof card->module, "%.31s", path_name(target));
}

// Only NVIDIA's module gives a card's name; otherwise its ids must do.
static void read_name(const char *root, const char *folder, gpu_card *card) {
    char file[96];
    snprintf(file, sizeof file, "proc/driver/nvidia/gpus/%s/information", card->address);
    if (system_file_text(root, file, "Model:", card->name, sizeof card->name))
        return;
    snprintf(card->name, sizeof card->name, "%s GPU %04x:%04x", vendors[card->vendor].name,
             vendors[card->vendor].pci_id, pci_number(folder, "device"));
}

static bool read_card(const char *root, const char *address, gpu_card *card) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/sys/bus/pci/devices/%s", root, address);
    unsigned class = pci_number(folder, "class") >> 16;
    if (class != PCI_DISPLAY && class != PCI_ACCELERATOR)
        return false;
    size_t vendor = 0;
    for (unsigned id = pci_number(folder, "vendor"); vendors[vendor].pci_id != id;)
        if (++vendor == COUNT_OF(vendors))
            return false;
    if (class == PCI_ACCELERATOR && vendor != GPU_AMD) // only AMD files GPUs there
        return false;
    *card = (gpu_card){.vendor = (gpu_vendor)vendor};
    snprintf(card->address, sizeof card->address, "%s", address);
    read_module(folder, card);
    read_name(root, folder, card);
    return true;
}

gpu_cards gpu_list(const char *root) {
    gpu_cards found = {0};
    char path[PATH_MAX];
    name_list addresses = {0};
    snprintf(path, sizeof path, "%s/sys/bus/pci/devices", root);
    folder_list(path, &addresses, NULL);
    for (size_t i = 0; i < addresses.count && found.count < GPU_MAX_CARDS; i++)
        found.count += read_card(root, addresses.names[i], &found.cards[found.count]);
    name_list_free(&addresses);
    system_file_text(root, "sys/module/nvidia/version", "", found.nvidia_version,
                     sizeof found.nvidia_version);
    snprintf(path, sizeof path, "%s/dev/nvidiactl", root);
    found.nvidia_node = path_kind_of(path) != PATH_ABSENT;
    return found;
}

const gpu_card *gpu_first_of(const gpu_cards *found, gpu_vendor vendor) {
    for (int i = 0; i < found->count; i++)
        if (found->cards[i].vendor == vendor)
            return &found->cards[i];
    return NULL;
}

static int attribute(const cuda_api *api, int handle, int which) {
    int value = 0;
    api->DeviceGetAttribute(&value, which, handle);
    return value;
}

static cuda_device describe_device(const cuda_api *api, int ordinal) {
    cuda_device device = {0};
    if (api->DeviceGet(&device.handle, ordinal) != CUDA_OK)
        return device;
    int handle = device.handle;
    size_t memory = 0;
    api->DeviceGetName(device.name, sizeof device.name - 1, handle);
    api->DeviceTotalMem(&memory, handle);
    device.memory = memory;
    device.capability = 10 * attribute(api, handle, CUDA_CAPABILITY_MAJOR) +
                        attribute(api, handle, CUDA_CAPABILITY_MINOR);
    device.processors = attribute(api, handle, CUDA_PROCESSOR_COUNT);
    device.cycles_per_second =
        1e3 * attribute(api, handle, CUDA_PROCESSOR_KILOHERTZ) * device.processors;
    device.bytes_per_second = 2e3 * attribute(api, handle, CUDA_MEMORY_KILOHERTZ) *
                              attribute(api, handle, CUDA_MEMORY_BUS_BITS) / 8;
    return device;
}

static uint64_t merit(const cuda_device *device) {
    return device->capability >= CUDA_OLDEST_CAPABILITY ? device->memory : 0;
}

static int read_free_memory(const cuda_api *api, cuda_device *device) {
    cuda_context *context;
    int status = api->DevicePrimaryCtxRetain(&context, device->handle);
    if (status != CUDA_OK)
        return status;
    size_t unused = 0, total;
    status = api->CtxSetCurrent(context);
    if (status == CUDA_OK)
        status = api->MemGetInfo(&unused, &total);
    device->free_memory = unused;
    api->CtxSetCurrent(NULL);
    api->DevicePrimaryCtxRelease(device->handle);
    return status;
}

cuda_driver cuda_driver_query(void) {
    const cuda_api *api = cuda_api_load();
    cuda_driver driver = {.loaded = api != NULL};
    if (!api)
        return driver;
    api->DriverGetVersion(&driver.version);
    driver.status = api->Init(0);
    if (!api->complete)
        driver.version = MIN(driver.version, CUDA_OLDEST_VERSION - 10);
    if (driver.status != CUDA_OK || driver.version < CUDA_OLDEST_VERSION)
        return driver;
    driver.status = api->DeviceGetCount(&driver.device_count);
    for (int ordinal = 0; ordinal < driver.device_count; ordinal++) {
        cuda_device device = describe_device(api, ordinal);
        if (ordinal == 0 || merit(&device) > merit(&driver.best))
            driver.best = device;
    }
    if (merit(&driver.best) > 0)
        driver.status = read_free_memory(api, &driver.best);
    return driver;
}
