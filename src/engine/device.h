// Which device may run a model, and exactly why a GPU may not.
#pragma once

#include "base/error.h"
#include "base/gpu.h"

// device is NULL, "auto", "cpu", "cuda" or "gpu", in any case. Asking for a GPU that cannot be used
// is an error, with the reason. gpu_layers other than 0 only earns a warning.
bool device_check(const char *device, int32_t gpu_layers, brisk_error *error);

typedef enum device_choice { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } device_choice;

bool device_parse(const char *device, device_choice *choice, brisk_error *error);

typedef struct cuda_state {
    bool built;       // whether brisk has the backend
    bool usable;      // whether a model can run on it
    char card[96];    // the first NVIDIA card; empty if there is none
    char driver[256]; // its driver's state and any fix, as a clause
    char reason[512]; // why it is not usable, as a clause
} cuda_state;

// visible_devices is the value of CUDA_VISIBLE_DEVICES, or NULL.
cuda_state cuda_state_of(const gpu_cards *found, const cuda_driver *driver,
                         const char *visible_devices);
// The same for this machine, whose driver it starts.
cuda_state cuda_state_probe(const gpu_cards *found);
