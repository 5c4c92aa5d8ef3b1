#include "base/resident.h"

#include "base/system_file.h"

static uint64_t sum_of(const char *name, const char *first_key, const char *second_key) {
    double first = 0, second = 0; // KiB
    system_file_number("/proc/self", name, first_key, &first);
    system_file_number("/proc/self", name, second_key, &second);
    return (uint64_t)(first + second) << 10;
}

resident_memory resident_memory_read(void) {
    return (resident_memory){
        .private_bytes = sum_of("smaps_rollup", "Private_Clean:", "Private_Dirty:"),
        .shared_bytes = sum_of("status", "RssFile:", "RssShmem:"),
    };
}
