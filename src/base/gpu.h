// The graphics cards on the PCI bus, and NVIDIA's driver.
#pragma once

#include "base/cuda_api.h"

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

// As the driver describes a card.
typedef struct cuda_device {
    int handle;
    char name[96];
    int capability; // 75 is compute capability 7.5
    int processors;
    uint64_t memory;
    uint64_t free_memory;
    // From its clocks, so upper bounds.
    double bytes_per_second;
    double cycles_per_second; // of all its processors together
} cuda_device;

typedef struct cuda_driver {
    bool loaded; // libcuda.so.1; nothing below is set without it
    int status;  // of starting it, and of opening the card
    int version; // the newest CUDA that it runs: 12040 is 12.4
    int device_count;
    cuda_device best; // the one with the most memory, of those that are new enough if any is
} cuda_driver;

enum { CUDA_OLDEST_VERSION = 11040, CUDA_OLDEST_CAPABILITY = 75 };

// Starts the driver, which can take a second.
cuda_driver cuda_driver_query(void);
