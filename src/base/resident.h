// What this process has in memory now. Figures that the system lacks are 0.
#pragma once

#include "base/util.h"

typedef struct resident_memory {
    uint64_t private_bytes; // that no other process has mapped
    uint64_t shared_bytes;  // that others could map too: files and shared memory
} resident_memory;

resident_memory resident_memory_read(void);
