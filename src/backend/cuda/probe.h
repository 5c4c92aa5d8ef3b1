// Measuring a GPU.
#pragma once

#include "base/error.h"
#include "base/gpu.h"

// How fast a kernel reads its memory: the median of a few passes over up to 1 GiB.
bool cuda_probe_bandwidth(const cuda_device *device, double *bytes_per_second, brisk_error *error);
