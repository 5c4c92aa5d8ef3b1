// Large zeroed allocations whose memory is committed only as it is touched.
#pragma once

#include "base/error.h"

typedef struct region {
    uint8_t *data; // aligned to a huge page, and backed by them where the system allows
    size_t size;
} region;

bool region_reserve(region *out, size_t size, brisk_error *error);
void region_free(region *memory);
