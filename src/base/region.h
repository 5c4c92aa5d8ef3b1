// Large zeroed allocations, and mapped files, whose memory is committed only as it is touched.
#pragma once

#include "base/error.h"

typedef struct region {
    uint8_t *data; // aligned to a huge page, and backed by them where the system allows
    size_t size;
} region;

bool region_reserve(region *out, size_t size, brisk_error *error);
// Read-only. Sets errno on failure.
bool region_map_file(region *out, int descriptor, size_t size);
// Takes part of a mapped file, and what lies near it, out of the resident set. It can still be
// read.
void region_evict(const void *data, size_t size);
void region_free(region *memory);
