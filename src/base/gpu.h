// The graphics cards on the PCI bus, and NVIDIA's driver.
#pragma once

#include "base/util.h"

enum { GPU_MAX_CARDS = 16 };

typedef enum gpu_vendor { GPU_NVIDIA, GPU_AMD, GPU_INTEL } gpu_vendor;

typedef struct gpu_card {
    gpu_vendor vendor;
    char address[24]; // such as "0000:01:00.0"
    char name[96];
    char module[32]; // the kernel driver that holds it, or empty
} gpu_card;

typedef struct gpu_cards {
    int count;
    gpu_card cards[GPU_MAX_CARDS];
    char nvidia_version[32]; // of the kernel module; empty if it is not loaded
    bool nvidia_node;        // whether /dev/nvidiactl is there
} gpu_cards;

// Only reads files, and wakes no card. root is "" for this machine, or a fixture's folder.
gpu_cards gpu_list(const char *root);
// NULL if there is none.
const gpu_card *gpu_first_of(const gpu_cards *found, gpu_vendor vendor);
const char *gpu_vendor_name(gpu_vendor vendor);

// The values are the driver's own.
enum {
    CUDA_OK = 0,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_DRIVER_MISMATCH = 803,
    CUDA_COMPAT_UNSUPPORTED = 804,
};

typedef struct cuda_driver {
    bool loaded; // libcuda.so.1; nothing below is set without it
    int status;  // of starting it
    int version; // the newest CUDA that it runs: 12040 is 12.4
    int device_count;
    char first_device[96];
} cuda_driver;

// Starts the driver, which can take a second.
cuda_driver cuda_driver_query(void);
