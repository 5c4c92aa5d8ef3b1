// The emulated driver's streams, events and graphs.
//
// Work is done as late as the API allows: only when the host waits for it. So the host gets wrong
// results if it reads too early, or reuses pinned memory that is yet to be copied.
#include <stdlib.h>
#include <time.h>

#include "driver.h"

enum { MAX_GRID_Y = 65535 };

typedef struct work {
    enum { COPY, FILL, KERNEL, EVENT, GRAPH } kind;
    void *to;
    const void *from;
    size_t size;
    uint8_t value;
    const simt_kernel *kernel;
    simt_place shape;
    struct work *next;
    _Alignas(16) uint8_t kept[]; // a kernel's job, or pageable memory on its way
} work;

typedef struct work_list {
    work *first;
    work *last;
} work_list;

struct cuda_stream {
    work_list queued;
    cuda_graph *capture;
};

struct cuda_graph {
    work_list launches;
};

struct cuda_event {
    cuda_stream *awaited; // NULL once it has happened
    double milliseconds;
};

static int64_t unfinished; // queued work and open captures

bool streams_are_busy(void) {
    return unfinished > 0;
}

static void append(work_list *list, work item, const void *kept, size_t kept_size) {
    work *added = object_new(sizeof *added + kept_size);
    *added = item;
    added->next = NULL;
    if (kept)
        added->from = memcpy(added->kept, kept, kept_size);
    *(list->first ? &list->last->next : &list->first) = added;
    list->last = added;
}

static void enqueue(cuda_stream *stream, work item, const void *kept, size_t kept_size) {
    require(stream && (!stream->capture || item.kind == KERNEL), "only launches are captured");
    unfinished += !stream->capture;
    append(stream->capture ? &stream->capture->launches : &stream->queued, item, kept, kept_size);
}

static void run_kernel(const work *item) {
    const char *skipped = emulated.skipped;
    if (!skipped || strncmp(item->kernel->name, skipped, strlen(skipped)) != 0)
        simt_run(item->kernel, item->shape, item->from);
}

static void perform(const work *item) {
    struct timespec now;
    switch (item->kind) {
    case COPY:
        memcpy(item->to, item->from, item->size);
        break;
    case FILL:
        memset(item->to, item->value, item->size);
        break;
    case KERNEL:
        run_kernel(item);
        break;
    case EVENT:
        clock_gettime(CLOCK_MONOTONIC, &now);
        *(cuda_event *)item->to =
            (cuda_event){NULL, (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6};
        break;
    case GRAPH:
        for (const work *next = ((const cuda_graph *)item->from)->launches.first; next;
             next = next->next)
            run_kernel(next);
        break;
    }
}

// Up to the event or, with NULL, all of it. A failed card drops its work.
static void drain(cuda_stream *stream, const cuda_event *event, int status) {
    require(!stream->capture, "a capture cannot be waited for");
    while (stream->queued.first && (!event || event->awaited)) {
        work *item = stream->queued.first;
        if (status == CUDA_OK || item->kind == EVENT)
            perform(item);
        stream->queued.first = item->next;
        unfinished--;
        object_free(item);
    }
}

static int create(void *handle, size_t size) {
    int status = enter();
    if (status == CUDA_OK)
        *(void **)handle = object_new(size);
    return leave(status);
}

// ---- Streams ----

int cuStreamCreate(cuda_stream **stream, unsigned flags) {
    require(flags == CUDA_STREAM_NON_BLOCKING, "a stream must not wait for the default one");
    return create(stream, sizeof **stream);
}

int cuStreamDestroy_v2(cuda_stream *stream) {
    int status = enter();
    drain(stream, NULL, status);
    object_free(stream);
    return leave(status);
}

int cuStreamSynchronize(cuda_stream *stream) {
    int status = enter();
    drain(stream, NULL, status);
    return leave(status);
}

int cuMemsetD8Async(void *to, unsigned char value, size_t size, cuda_stream *stream) {
    int status = enter();
    require(memory_kind_of(to, size) == ON_DEVICE, "only the device's memory can be set");
    if (status == CUDA_OK)
        enqueue(stream, (work){FILL, to, .size = size, .value = value}, NULL, 0);
    return leave(status);
}

static int copy(void *to, bool to_device, const void *from, bool from_device, size_t size,
                cuda_stream *stream) {
    int status = enter();
    memory_kind target = memory_kind_of(to, size), source = memory_kind_of(from, size);
    require((target == ON_DEVICE) == to_device && (source == ON_DEVICE) == from_device,
            "a copy must go the way that its name says");
    if (status != CUDA_OK)
        return leave(status);
    bool staged = source == PAGEABLE;
    enqueue(stream, (work){COPY, to, from, size}, staged ? from : NULL, staged ? size : 0);
    emulated.downloaded_bytes += to_device ? 0 : (int64_t)size;
    return leave(CUDA_OK);
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, cuda_stream *stream) {
    return copy(to, true, from, false, size, stream);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, cuda_stream *stream) {
    return copy(to, false, from, true, size, stream);
}

int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t size, cuda_stream *stream) {
    return copy(to, true, from, true, size, stream);
}

int cuLaunchKernel(cuda_function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                   cuda_stream *stream, void **parameters, void **extra) {
    int status = enter();
    const simt_kernel *kernel = function->kernel;
    require(grid_z * block_y * block_z == 1 && shared_size == 0 && !extra &&
                block_x % WARP_LANES == 0,
            "the emulation has only flat blocks of whole warps");
    if (grid_x == 0 || grid_y == 0 || grid_y > MAX_GRID_Y || block_x == 0 ||
        block_x > kernel->most_threads)
        status = INVALID_VALUE;
    if (status != CUDA_OK)
        return leave(status);
    work launch = {KERNEL, .kernel = kernel,
                   .shape = {grid_x, grid_y, block_x, function->capability}};
    enqueue(stream, launch, parameters[0], kernel->job_size);
    emulated.kernel_launches++;
    return leave(CUDA_OK);
}

// ---- Graphs. An instantiated one is a copy. ----

int cuStreamBeginCapture_v2(cuda_stream *stream, int mode) {
    require(mode == CUDA_CAPTURE_THREAD_LOCAL && !stream->capture, "one capture, of one thread");
    int status = create(&stream->capture, sizeof *stream->capture);
    unfinished += status == CUDA_OK;
    return status;
}

int cuStreamEndCapture(cuda_stream *stream, cuda_graph **graph) {
    int status = enter();
    require(stream->capture, "a capture must have begun");
    *graph = stream->capture;
    stream->capture = NULL;
    unfinished--;
    return leave(status);
}

int cuGraphInstantiateWithFlags(cuda_runnable **runnable, cuda_graph *graph,
                                unsigned long long flags) {
    int status = enter();
    if (status != CUDA_OK || flags != 0)
        return leave(status ? status : INVALID_VALUE);
    cuda_graph *made = object_new(sizeof *made);
    for (const work *next = graph->launches.first; next; next = next->next)
        append(&made->launches, *next, next->from, next->kernel->job_size);
    *runnable = (cuda_runnable *)made;
    emulated.allocations++;
    return leave(CUDA_OK);
}

int cuGraphDestroy(cuda_graph *graph) {
    int status = enter();
    for (work *next, *item = graph->launches.first; item; item = next) {
        next = item->next;
        object_free(item);
    }
    object_free(graph);
    return leave(status);
}

int cuGraphExecDestroy(cuda_runnable *runnable) {
    return cuGraphDestroy((cuda_graph *)runnable);
}

int cuGraphLaunch(cuda_runnable *runnable, cuda_stream *stream) {
    int status = enter();
    if (emulated.graphs_left == 0) {
        emulated.calls_left = 0;
        status = LAUNCH_FAILED;
    }
    if (status != CUDA_OK)
        return leave(status);
    emulated.graphs_left -= emulated.graphs_left > 0;
    emulated.graph_launches++;
    enqueue(stream, (work){GRAPH, .from = runnable}, NULL, 0);
    return leave(CUDA_OK);
}

// ---- Events ----

int cuEventCreate(cuda_event **event, unsigned flags) {
    require(flags <= CUDA_EVENT_BLOCKING_SYNC, "events must be able to keep time");
    return create(event, sizeof **event);
}

int cuEventDestroy_v2(cuda_event *event) {
    int status = enter();
    require(!event->awaited, "an event may be destroyed only when it has happened");
    object_free(event);
    return leave(status);
}

int cuEventRecord(cuda_event *event, cuda_stream *stream) {
    int status = enter();
    if (status != CUDA_OK)
        return leave(status);
    require(!event->awaited, "an event may be recorded again only when it has happened");
    event->awaited = stream;
    enqueue(stream, (work){EVENT, event}, NULL, 0);
    return leave(CUDA_OK);
}

int cuEventSynchronize(cuda_event *event) {
    int status = enter();
    if (event->awaited)
        drain(event->awaited, event, status);
    return leave(status);
}

int cuEventElapsedTime(float *milliseconds, cuda_event *start, cuda_event *end) {
    int status = enter();
    require(!start->awaited && !end->awaited, "both events must have happened");
    *milliseconds = (float)(end->milliseconds - start->milliseconds);
    return leave(status);
}
