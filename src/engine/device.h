// Which device may run a model, and exactly why a GPU may not.
#pragma once

#include "base/error.h"
#include "base/gpu.h"

typedef enum device_choice { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } device_choice;

// device is NULL, "auto", "cpu", "cuda" or "gpu", in any case.
bool device_parse(const char *device, device_choice *choice, brisk_error *error);

typedef struct cuda_state {
    bool built;         // whether brisk has the backend
    bool usable;        // whether a model can be tried on it
    cuda_device device; // if so
    char card[96];      // its name, usable or not; empty if there is no NVIDIA card
    char reason[512];   // why it is not usable, and any fix, as a clause
} cuda_state;

// visible_devices is the value of CUDA_VISIBLE_DEVICES, or NULL.
cuda_state cuda_state_of(bool built, const gpu_cards *found, const cuda_driver *driver,
                         const char *visible_devices);
// The same for this machine, whose driver it starts.
cuda_state cuda_state_probe(const gpu_cards *found);

// Sets *gpu to the card to try, or to zeros. Asking for one that cannot be used is an error. A card
// that stays unused, or gpu_layers other than 0 without one, earns a warning.
bool device_choose(device_choice choice, int32_t gpu_layers, cuda_device *gpu, brisk_error *error);
