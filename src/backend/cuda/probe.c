#include "backend/cuda/probe.h"

#include <stdlib.h>

#include "backend/cuda/card.h"
#include "backend/cuda/jobs.h"
#include "base/clock.h"

enum { BLOCK_BYTES = 4 * READ_BLOCK_WORDS, PASSES = 5, LAUNCHES = 4 };

static int compare_doubles(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double median_pass_seconds(card *gpu, read_job job, int blocks) {
    cuda_function *kernel = card_kernel(gpu, "rows", "read_memory");
    double seconds[PASSES];
    for (int pass = 0; pass < PASSES; pass++) {
        double start = clock_seconds();
        for (int i = 0; i < LAUNCHES; i++)
            card_launch(gpu, kernel, (grid){blocks, 1, ROW_THREADS}, &job);
        card_finish(gpu);
        seconds[pass] = (clock_seconds() - start) / LAUNCHES;
    }
    qsort(seconds, PASSES, sizeof *seconds, compare_doubles);
    return seconds[PASSES / 2];
}

bool cuda_probe_bandwidth(const cuda_device *device, double *bytes_per_second, brisk_error *error) {
    // 32 MiB for each processor is far more than any card's cache.
    uint64_t wanted = MIN((uint64_t)device->processors << 25, 1 << 30);
    int blocks = (int)MAX(MIN(wanted, device->free_memory / 4) / BLOCK_BYTES, 1);
    size_t size = (size_t)blocks * BLOCK_BYTES;
    card gpu;
    bool measured = card_open(&gpu, device, error);
    if (measured) {
        read_job job = {card_allocate(&gpu, size)};
        CARD_CALL(&gpu, MemsetD8Async, job.words, 0, size, gpu.stream);
        *bytes_per_second = (double)size / median_pass_seconds(&gpu, job, blocks);
        card_free(&gpu, job.words);
        measured = card_check(&gpu, error);
    }
    card_close(&gpu);
    return measured;
}
