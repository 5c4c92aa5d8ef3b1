#include "base/region.h"

#include <sys/mman.h>

static const size_t HUGE_PAGE = (size_t)2 << 20;

bool region_reserve(region *out, size_t size, brisk_error *error) {
    size = ROUND_UP(MAX(size, 1), HUGE_PAGE);
    uint8_t *mapped = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return error_set(error, BRISK_OUT_OF_MEMORY, "cannot reserve %zu MiB of memory",
                         size >> 20);
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, HUGE_PAGE - lead);
    *out = (region){.data = mapped + lead, .size = size};
    madvise(out->data, size, MADV_HUGEPAGE);
    return true;
}

void region_free(region *memory) {
    if (memory->data)
        munmap(memory->data, memory->size);
    *memory = (region){0};
}
