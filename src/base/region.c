#include "base/region.h"

#include <sys/mman.h>

static const size_t HUGE_PAGE = (size_t)2 << 20;

static bool reserve_aligned(region *out, size_t size, int protection) {
    size = ROUND_UP(MAX(size, 1), HUGE_PAGE);
    uint8_t *mapped = mmap(NULL, size + HUGE_PAGE, protection,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return false;
    size_t lead = -(uintptr_t)mapped % HUGE_PAGE;
    if (lead)
        munmap(mapped, lead);
    munmap(mapped + lead + size, HUGE_PAGE - lead);
    *out = (region){.data = mapped + lead, .size = size};
    return true;
}

bool region_reserve(region *out, size_t size, brisk_error *error) {
    if (!reserve_aligned(out, size, PROT_READ | PROT_WRITE))
        return error_set(error, BRISK_OUT_OF_MEMORY, "cannot reserve %zu MiB of memory",
                         DIV_UP(size, 1 << 20));
    madvise(out->data, out->size, MADV_HUGEPAGE);
    return true;
}

bool region_map_file(region *out, int descriptor, size_t size) {
    if (!reserve_aligned(out, size, PROT_NONE))
        return false;
    if (mmap(out->data, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, 0) != MAP_FAILED)
        return true;
    region_free(out);
    return false;
}

// One read can map a whole huge page of the page cache, so whole ones go.
void region_evict(const void *data, size_t size) {
    size_t lead = (uintptr_t)data % HUGE_PAGE;
    if (size)
        madvise((uint8_t *)data - lead, ROUND_UP(lead + size, HUGE_PAGE), MADV_DONTNEED);
}

void region_free(region *memory) {
    if (memory->data)
        munmap(memory->data, ROUND_UP(memory->size, HUGE_PAGE));
    *memory = (region){0};
}
