// Stands in for NVIDIA's libcuda.so.1, with one card whose name needs escaping.
#include <stdio.h>

#define EXPORTED __attribute__((visibility("default")))

enum { SUCCESS = 0, NOT_INITIALIZED = 3, INVALID_DEVICE = 101, HANDLE = 7 };

EXPORTED int cuInit(unsigned flags);
EXPORTED int cuDriverGetVersion(int *version);
EXPORTED int cuDeviceGetCount(int *count);
EXPORTED int cuDeviceGet(int *device, int ordinal);
EXPORTED int cuDeviceGetName(char *name, int size, int device);

static int status = NOT_INITIALIZED;

int cuInit(unsigned flags) {
    (void)flags;
    status = SUCCESS;
    return status;
}

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return SUCCESS;
}

int cuDeviceGetCount(int *count) {
    *count = status == SUCCESS;
    return status;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = HANDLE;
    return ordinal == 0 ? status : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int size, int device) {
    if (device != HANDLE)
        return INVALID_DEVICE;
    snprintf(name, (size_t)size, "Mock \"RTX\"\033[2J");
    return status;
}
